import { RedisServer, until } from '../support/index.js';
import {
  drained,
  expectOnceEach,
  fail,
  gate,
  holds,
  keysOf,
  LATER,
  NOW,
  ORDERS,
  orders,
  place,
  startShop,
  startUnattended,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

it('drains a backlog of many batches, oldest first', async () => {
  const producer = await startUnattended(server);
  const names = orders(3000);
  const start = Date.now() - 600_000;
  await Promise.all(names.map((key, i) => place(producer, [key], { at: new Date(start - i) })));

  const shop = await startShop(server);
  await drained(shop);

  expect(shop.events.map(({ key }) => key)).toEqual(names.toReversed());
});

it('claims no more than `concurrency`, and leaves the rest to other instances', async () => {
  const { open, body } = gate();
  const slow = await startShop(server, { concurrency: 3, body });
  await place(slow, ORDERS, NOW);
  await slow.received(3);

  const quick = await startShop(server);
  await holds(quick, { running: 3 });
  expect(slow.status().queues).toContainEqual(expect.objectContaining({ running: 3 }));
  open();
  await drained(quick);

  expect(slow.events).toHaveLength(3);
  expectOnceEach([...slow.events, ...quick.events], ORDERS);
});

it('drains values too large for one batch', async () => {
  const producer = await startUnattended(server);
  const names = orders(12);
  const large = (key) => key.padEnd(200_000, '.');
  await Promise.all(names.map((key) => producer.keys.set(key, large(key), NOW)));

  const shop = await startShop(server);
  await drained(shop);

  expect(shop.events.map(({ key, value }) => value === large(key))).toEqual(names.map(() => true));
});

it('boots on a server that its backlog has filled', async () => {
  const producer = await startUnattended(server);
  const names = orders(40);
  await Promise.all(names.map((key) => producer.keys.set(key, key.padEnd(500_000), NOW)));
  await server.call('CONFIG', 'SET', 'maxmemory', '10mb');
  await expect(server.call('SET', 'more', '')).rejects.toThrow('OOM');

  const shop = await startShop(server, { module: { bootTimeoutMs: 30_000 } });
  await drained(shop);

  expect(keysOf(shop.events)).toEqual(names);
  await until(() => shop.status().state === 'up');
});

it('retries, cancels and drains on a server that stays out of memory', async () => {
  // Redis 8.8 refuses to subscribe in this state, so the boot cannot be a healthy one.
  const module = { ledgerBudgetBytes: 1e8, startUnhealthy: true, bootTimeoutMs: 300 };
  const producer = await startUnattended(server);
  await place(producer, ORDERS, NOW);
  await place(producer, ['order:paid', 'order:moved', 'order:poison'], LATER);
  await server.call('CONFIG', 'SET', 'maxmemory', 1);

  const body = ({ key, attempt }) => (attempt > 1 && key !== 'order:poison') || fail();
  const shop = await startShop(server, { module, body, attempts: 2, backoffMs: 0 });
  await expect(shop.keys.set('order:new', '', LATER)).rejects.toMatchObject({
    code: 'REFUSED',
    message: expect.stringContaining('out of memory'),
  });
  // What may pass the refusal takes no new key along, though the calls share a batch.
  const paid = shop.keys.cancel('order:paid');
  await expect(shop.keys.set('order:new', '', LATER)).rejects.toThrow('out of memory');
  expect(await paid).toBe(true);
  expect(await shop.keys.expire('order:moved', NOW)).toBe(true);
  expect(await shop.keys.expire('order:poison', NOW)).toBe(true);
  await holds(shop, { dead: 1 });
  expect(await shop.groups.replay('orders')).toBe(1);
  await holds(shop, { dead: 1 });
  expect(await shop.groups.discard('orders')).toBe(1);

  const done = shop.events.filter(({ key, attempt }) => attempt === 2 && key !== 'order:poison');
  expectOnceEach(done, [...ORDERS, 'order:moved']);
});
