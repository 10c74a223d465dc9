import { RedisServer, toArgs, until } from '../support/index.js';
import {
  drained,
  holds,
  LATER,
  NOW,
  orders,
  PATIENTLY,
  startShop,
  startUnattended,
  valuesOf,
} from './shop.js';

/** Sets keys until one is refused. */
async function fill({ keys }, value) {
  const taken = [];
  for (const key of orders(100)) {
    const error = await keys.set(key, value, LATER).catch((cause) => cause);
    if (error) return { taken, refused: key, error };
    taken.push(key);
  }
  throw new Error('The ledger took everything');
}

it('stops set() and adoption at the budget, and catches up once there is room', async () => {
  const server = await RedisServer.start();
  const shop = await startShop(server, { module: { ledgerBudgetBytes: 10_000 } });
  await until(() => !shop.status().scanning);

  const { taken, refused, error } = await fill(shop, 'x'.repeat(1000));

  expect(taken).toHaveLength(7);
  expect(error).toMatchObject({
    code: 'LEDGER_FULL',
    message: expect.stringContaining('10000 bytes'),
  });
  expect(await server.call('EXISTS', refused)).toBe(0);
  expect(shop.status()).toMatchObject({
    state: 'degraded',
    problems: [expect.stringContaining('budget')],
  });

  // What the ledger already holds is still followed, which shows that both events were seen.
  await server.call('SET', 'order:foreign', 'tea', 'EX', 3600);
  await server.call('SET', taken[0], 'y'.repeat(1000), 'KEEPTTL');
  const records = 'keyspace:{all}/orders/records';
  await until(async () =>
    (await server.call('HVALS', 'keyspace:{all}')).includes('y'.repeat(1000)),
  );
  await holds(shop, { scheduled: 7 });
  await expect(shop.keys.expire('order:foreign', LATER)).rejects.toMatchObject({
    code: 'LEDGER_FULL',
  });

  for (const key of taken) expect(await shop.keys.expire(key, NOW)).toBe(true);
  await shop.received(7);
  await until(() => shop.status().state === 'up');
  await until(() => server.call('HEXISTS', records, 'order:foreign'), PATIENTLY);
  await server.call('PEXPIRE', 'order:foreign', 30);
  await drained(shop);
  expect(valuesOf(shop.events.slice(7))).toEqual({ 'order:foreign': 'tea' });
});

it('is a quarter of maxmemory by default, for an app without handlers too', async () => {
  const server = await RedisServer.start({ args: toArgs({ maxmemory: 20_000_000 }) });
  const producer = await startUnattended(server);

  const { taken, error } = await fill(producer, 'x'.repeat(500_000));

  expect(taken).toHaveLength(10);
  expect(error.message).toContain('5000000 bytes');
  expect(await producer.keys.cancel(taken[0])).toBe(true);
  await producer.keys.set('order:next', '', LATER);
});
