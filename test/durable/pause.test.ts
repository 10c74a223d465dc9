import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { gate } from '../support/gate.js';
import { RedisServer, TcpProxy, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import { readLedger } from '../support/ledger.js';
import { useTimings } from '../support/timings.js';
import {
  contentOf,
  drained,
  expectOnceEach,
  keysOf,
  NOW,
  orders,
  PATIENTLY,
  place,
  startProducer,
  startShop,
  startUnattended,
} from './shop.js';

const COMMAND = fileURLToPath(new URL('../../dist/esm/cli/main.js', import.meta.url));
/** Time for a call to start, if it is going to. */
const LOOK_MS = 500;

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

/** Another process pauses the group, and this one's event loop is blocked until that has resolved. */
function pauseWhileBlocked() {
  execFileSync(process.execPath, [COMMAND, 'pause', 'orders', '--url', server.url]);
}

it('shows on the instances that have the group, also after a boot, and on no other', async () => {
  // So that only the worker's own polling can tell it.
  useTimings({ check: 60_000 });
  const [idle, other] = [await startShop(server), await startShop(server, { group: 'audit' })];

  await other.groups.pause('orders');

  const paused = { state: 'degraded', problems: [expect.stringMatching(/"orders" is paused/)] };
  const api = await startShop(server, { module: { workers: false } });
  expect(api.status()).toMatchObject(paused);
  await until(() => idle.status().state === 'degraded');
  expect([idle.status(), other.status()]).toMatchObject([paused, { state: 'up' }]);
  await other.groups.resume('orders');
  await until(() => idle.status().state === 'up');
});

it('does not start a suspect of a crash that was waiting to run alone', async () => {
  const long = gate();
  const crashing = await Instance.start({
    connection: server.url,
    concurrency: 1,
    durable: { leaseMs: 1000 },
    behaviour: { hold: true },
  });
  await crashing.keys('set', 'order:suspect', '', NOW);
  await until(() => crashing.calls().length > 0, PATIENTLY);
  const body = ({ key }) => key === 'order:long' && long.opened;
  const shop = await startShop(server, { body, attempts: 2, leaseMs: 60_000 });
  await place(shop, ['order:long'], NOW);
  await shop.received(1);
  await crashing.kill();
  // Its score is raised when it is offered to the worker.
  await until(async () => {
    const [{ entries, due }] = (await readLedger(server))[0].shares;
    return entries.some(({ member, deadline }) => due.get(member) > deadline);
  }, PATIENTLY);
  const { groups } = await startProducer(server);

  await groups.pause('orders');
  long.open();

  await sleep(LOOK_MS);
  expect(keysOf(shop.events)).toEqual(['order:long']);
  await groups.resume('orders');
  await drained(shop);
  expect(shop.events.slice(1)).toMatchObject([{ id: crashing.calls()[0].id, attempt: 2 }]);
});

describe('a worker whose event loop is blocked through pause()', () => {
  const names = orders(3);

  it('starts none of the calls that it has claimed together with the one that blocks', async () => {
    const producer = await startUnattended(server);
    await place(producer, names, NOW);
    let isFirst = true;
    const body = () => {
      if (isFirst) pauseWhileBlocked();
      isFirst = false;
    };

    const shop = await startShop(server, { body, leaseMs: 60_000 });

    await shop.received(1, PATIENTLY);
    await sleep(LOOK_MS);
    expect(keysOf(shop.events)).toHaveLength(1);
    await producer.groups.resume('orders');
    await drained(producer);
    expectOnceEach(shop.events, names);
    expect(shop.events.map(({ attempt }) => attempt)).toEqual([1, 1, 1]);
  });

  it.each([
    ['the names of due entries', names[0]],
    ['its claim', contentOf(names[0])],
  ])('starts no call when the reply with %s was waiting', async (_, text) => {
    const producer = await startUnattended(server, { watch: false });
    await place(producer, names, NOW);
    let isPaused = false;
    const rewrite = (reply) => {
      if (isPaused || !reply.includes(text)) return reply;
      pauseWhileBlocked();
      isPaused = true;
      return reply;
    };

    const proxy = await TcpProxy.start(server, { rewrite });
    const module = { bootTimeoutMs: 30_000 };
    const shop = await startShop(proxy, { module, watch: false, leaseMs: 60_000 });

    await until(() => isPaused, PATIENTLY);
    await sleep(LOOK_MS);
    expect(keysOf(shop.events)).toEqual([]);
    await producer.groups.resume('orders');
    await drained(producer);
    expectOnceEach(shop.events, names);
    expect(shop.events.map(({ attempt }) => attempt)).toEqual([1, 1, 1]);
  });
});
