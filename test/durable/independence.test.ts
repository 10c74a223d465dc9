import { asUser } from '../server/helpers.js';
import { startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import {
  contentOf,
  drained,
  expectOnceEach,
  fail,
  gate,
  handler,
  holds,
  LATER,
  NOW,
  orders,
  ORDERS,
  PATIENTLY,
  place,
  SOON,
  startShop,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

describe('a key that the ACL forbids', () => {
  const FORBIDDEN = 'order:forbidden';
  const MIXED = [...ORDERS.slice(0, 100), FORBIDDEN, ...ORDERS.slice(100)];
  const startRestricted = async () =>
    startShop(server, {
      module: { connection: await asUser(server, '~order:0* ~keyspace:* &* +@all') },
    });
  const writeAll = () =>
    server.admin.multi(MIXED.map((key) => ['set', key, contentOf(key), 'EX', 3600])).exec();

  it('fails alone in a batch of calls, and is named', async () => {
    const shop = await startRestricted();

    const calls = await Promise.allSettled(MIXED.map((key) => place(shop, [key], SOON)));

    expect(calls.filter(({ status }) => status === 'rejected')).toMatchObject([
      { reason: { code: 'REFUSED', message: expect.stringContaining(FORBIDDEN) } },
    ]);
    await drained(shop);
    expectOnceEach(shop.events, ORDERS);
  });

  it.each(['an event', 'the scan'])('stops no watching when %s finds it', async (finder) => {
    if (finder === 'the scan') await writeAll();
    const shop = await startRestricted();
    if (finder === 'an event') await writeAll();

    await holds(shop, { scheduled: ORDERS.length });
    await until(() => !shop.status().scanning && shop.status().problems.join().includes(FORBIDDEN));
    await server.admin.multi(MIXED.map((key) => ['pexpire', key, 50])).exec();

    await drained(shop);
    expectOnceEach(shop.events, ORDERS);
  });

  it('is delivered with its neighbours if another user has scheduled it', async () => {
    const free = await startShop(server);
    await place(free, MIXED, LATER);
    await free.app.close();
    await place(await startApp({ connection: server.url }), MIXED, SOON);

    const shop = await startRestricted();

    await drained(shop);
    expectOnceEach(shop.events, [...ORDERS, FORBIDDEN]);
  });
});

it('serves one group while the suspect of a crash runs in another', async () => {
  const durable = { leaseMs: 500, attempts: 2 };
  const dying = await Instance.start({
    connection: server.url,
    durable,
    behaviour: { hold: true },
  });
  await dying.keys('set', 'order:suspect', '', NOW);
  await until(() => dying.calls().length > 0, PATIENTLY);
  await dying.kill();
  const { open, body } = gate();
  const [stuck, carts] = [
    handler({ attempts: durable.attempts, body }),
    handler({ group: 'carts', pattern: 'cart:*' }),
  ];
  const app = await startApp({ connection: server.url }, [stuck, carts]);
  await stuck.received(1, PATIENTLY);

  await place(app, ['cart:1'], SOON);

  await drained(app, 'carts');
  expect(carts.keys()).toEqual(['cart:1']);
  await holds(app, { running: 1 });
  open();
});

it('logs a flood of failures in a few lines, and counts each', async () => {
  const names = orders(2000);
  const shop = await startShop(server, { body: fail, attempts: 2, backoffMs: 1 });

  await place(shop, names, NOW);
  await holds(shop, { dead: names.length });
  await shop.app.close();

  const lines = shop.logs.filter(({ level }) => level === 'error').map(({ message }) => message);
  const failures = lines.map((line) => Number(/(\d+) more times?/.exec(line)?.[1] ?? 1));
  expect(failures.reduce((sum, count) => sum + count)).toBe(2 * names.length);
  expect(shop.status().counters.errors).toBe(2 * names.length);
  expect(lines.length).toBeLessThan(50);
});
