import { useTimings } from '../support/timings.js';
import { RedisServer, serverVersion, until } from '../support/index.js';
import {
  bringForward,
  drained,
  expectOnceEach,
  holds,
  LATER,
  ORDERS,
  PATIENTLY,
  place,
  startShop,
} from './shop.js';

const timedOut = (code) => ({ code, message: expect.stringContaining('writeTimeoutMs (500)') });

it('ends each call at writeTimeoutMs in a stall, and says whether it may have run', async () => {
  const server = await RedisServer.start();
  const shop = await startShop(server, { module: { writeTimeoutMs: 500 } });
  const { keys, groups } = shop;
  await until(() => keys.set('order:1', 'before', LATER).then(() => true));

  server.pause();
  const calls = await Promise.allSettled([
    keys.set('order:1', 'sent', LATER),
    keys.cancel('order:1'),
    keys.get('order:1'),
    groups.stats('orders'),
  ]);
  server.resume();

  expect(calls).toMatchObject(
    ['OUTCOME_UNKNOWN', 'UNAVAILABLE', 'UNAVAILABLE', 'UNAVAILABLE'].map((code) => ({
      reason: timedOut(code),
    })),
  );
  // It waits its turn behind the cancel(), which is never sent.
  expect(await until(async () => [await keys.expire('order:1', LATER)])).toEqual([true]);
  expect(await server.call('GET', 'order:1')).toBe('sent');
});

(serverVersion.atLeast('6.2') ? describe : describe.skip)('CLIENT PAUSE WRITE', () => {
  it('ends a call that steers a group at writeTimeoutMs', async () => {
    const server = await RedisServer.start();
    const { groups } = await startShop(server, { module: { writeTimeoutMs: 500 } });
    await until(() => groups.stats('orders'));

    await server.call('CLIENT', 'PAUSE', 60_000, 'WRITE');

    await expect(groups.pause('orders')).rejects.toMatchObject({
      message: expect.stringContaining('writeTimeoutMs (500)'),
    });
    await server.call('CLIENT', 'UNPAUSE');
  });

  it('is no dead link however long it lasts, and what fell due in it comes once', async () => {
    // A socket is silent after 0.6 s, and a stall is given up 1.5 s later.
    useTimings({ heartbeat: 200, stall: 1500 });
    const server = await RedisServer.start();
    const shop = await startShop(server);
    await place(shop, ORDERS, LATER);
    await holds(shop, { scheduled: ORDERS.length });
    await bringForward(shop, ORDERS, { ttlMs: 1000 });

    await server.call('CLIENT', 'PAUSE', 4500, 'WRITE');

    await until(() => shop.status().state === 'down', PATIENTLY);
    await drained(shop);
    expectOnceEach(shop.events, ORDERS);
    expect(shop.events.filter(({ inDoubt, attempt }) => inDoubt || attempt > 1)).toEqual([]);
    expect(shop.gaps()).toEqual([]);
  });
});
