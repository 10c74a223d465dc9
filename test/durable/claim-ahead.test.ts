import { RedisServer, until } from '../support/index.js';
import {
  drained,
  expectOnceEach,
  gate,
  holds,
  NOW,
  orders,
  place,
  startShop,
  startUnattended,
} from './shop.js';

const NAMES = orders(6000);
const QUICK_CALLS = 4000;
const concurrency = 4;

let server;
beforeEach(async () => {
  server = await RedisServer.start();
  await place(await startUnattended(server), NAMES, NOW);
});

/** A handler that is quick at first, so that its worker claims ahead, and then hangs. */
async function startSlowingShop() {
  const { open, body } = gate();
  let calls = 0;
  const shop = await startShop(server, {
    concurrency,
    body: () => (++calls > QUICK_CALLS ? body() : undefined),
  });
  await shop.received(QUICK_CALLS + concurrency);
  return { ...shop, open };
}

function expectFirstAttempts(...shops) {
  const events = shops.flatMap((shop) => shop.events);
  expectOnceEach(events, NAMES);
  expect(events.filter(({ attempt }) => attempt !== 1)).toEqual([]);
}

it('gives what it cannot start to other instances, with no attempt spent', async () => {
  const slow = await startSlowingShop();

  const quick = await startShop(server);
  await holds(quick, { running: concurrency });
  expect(slow.events).toHaveLength(QUICK_CALLS + concurrency);
  slow.open();
  await drained(quick);

  expectFirstAttempts(slow, quick);
});

it('leaves nothing claimed behind at shutdown', async () => {
  const leaving = await startSlowingShop();

  const closed = leaving.app.close();
  await until(() => leaving.status().state === 'down');
  leaving.open();
  await closed;

  const next = await startShop(server);
  await drained(next);
  expectFirstAttempts(leaving, next);
});

it('keeps its leases when a quick handler begins to hog the thread', async () => {
  let calls = 0;
  const body = () => {
    const isHeavy = ++calls > QUICK_CALLS && calls <= QUICK_CALLS + 150;
    for (const end = performance.now() + (isHeavy ? 25 : 0); performance.now() < end;);
  };
  const shop = await startShop(server, { concurrency, body, leaseMs: 3000 });

  await drained(shop);

  expectFirstAttempts(shop);
});
