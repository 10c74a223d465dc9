import { OnKeyExpired, OnKeyExpiring, OnKeySet, RetryLater } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { onCleanup, RedisServer, until } from '../support/index.js';
import { startMetrics } from './sdk.js';

const durable = (options = {}, body?) =>
  recorder(
    OnKeyExpired('order:*', { concurrency: 1, durable: { group: 'orders', ...options } }),
    body,
  );

test('every metric has its figure, and no label is a key', async () => {
  const collect = startMetrics();
  const server = await RedisServer.start();
  let release;
  const held = new Promise((resolve) => (release = resolve));
  const orders = durable({ attempts: 1 }, ({ key }) =>
    key === 'order:dead' ? Promise.reject(new Error('no luck')) : held,
  );
  const carts = recorder(OnKeySet('cart:*', { concurrency: 1 }), () => held);
  Object.defineProperty(carts.provider, 'name', { value: 'Carts' });
  const { keys, groups, status } = await startApp({ connection: server.url }, [orders, carts]);
  onCleanup(release);

  await keys.set('order:dead', '', { at: new Date(Date.now() - 100_000) });
  await until(async () => (await groups.stats('orders')).dead === 1);
  for (const id of [1, 2, 3]) await keys.set(`order:${id}`, '', { ttlMs: 0 });
  await server.call('PUBLISH', '__keyspace@0__:cart:1', 'not an event');
  for (const id of [1, 2, 3, 4]) await server.call('SET', `cart:${id}`, '');
  await orders.received(2);
  await until(() => status().counters.events === 4);

  const { 'keyspace.lateness': lateness, ...others } = await until(async () => {
    const collected = await collect();
    return collected['keyspace.backlog'][0].value === 2 && collected;
  });
  expect(others).toEqual({
    'keyspace.events': [{ value: 4 }],
    'keyspace.deliveries': [{ value: 2 }],
    'keyspace.errors': [{ value: 1 }],
    'keyspace.gaps': [{ value: 1 }],
    'keyspace.dropped': [{ value: 0 }],
    'keyspace.malformed': [{ value: 1 }],
    'keyspace.queue.depth': [
      { handler: 'Carts.handle', value: 3 },
      { handler: 'Recorder.handle', value: expect.any(Number) },
    ],
    'keyspace.backlog': [{ group: 'orders', value: 2 }],
    'keyspace.backlog.age': [{ group: 'orders', value: expect.any(Number) }],
    'keyspace.retrying': [{ group: 'orders', value: 0 }],
    'keyspace.dead_letters': [{ group: 'orders', value: 1 }],
  });
  expect(lateness).toEqual([{ group: 'orders', value: expect.objectContaining({ count: 2 }) }]);
  expect(lateness[0].value.max).toBeGreaterThan(99);
  expect(lateness[0].value.max).toBeLessThan(200);
});

test('a reminder is late from when it was due, and is dropped after its deadline', async () => {
  const collect = startMetrics();
  const server = await RedisServer.start();
  const options = { beforeMs: 600_000, durable: { group: 'remind' } };
  const reminders = recorder(OnKeyExpiring('order:*', options));
  const { keys, status } = await startApp({ connection: server.url }, [reminders]);

  await keys.set('order:near', '', { ttlMs: 500_000 });
  await keys.set('order:past', '', { ttlMs: 0 });
  await until(() => reminders.events.length + status().counters.dropped === 2);

  const collected = await collect();
  expect(collected['keyspace.dropped']).toEqual([{ value: 1 }]);
  expect(collected['keyspace.deliveries']).toEqual([{ value: 1 }]);
  expect(collected['keyspace.lateness'][0].value.max).toBeGreaterThan(99);
  expect(collected['keyspace.lateness'][0].value.max).toBeLessThan(200);
});

test('a failing order counts as retrying, and a held one ages', async () => {
  const collect = startMetrics();
  const server = await RedisServer.start();
  const orders = durable({ backoffMs: 3_600_000 }, () => Promise.reject(new Error('no luck')));
  const { keys, groups } = await startApp({ connection: server.url }, [orders]);
  const read = async (name) => (await collect())[`keyspace.${name}`][0].value;

  await keys.set('order:failing', '', { ttlMs: 0 });
  await until(async () => (await read('retrying')) === 1);
  expect(await read('backlog.age')).toBe(0);

  await groups.pause('orders');
  const setAt = Date.now();
  await keys.set('order:held', '', { ttlMs: 0 });
  await until(async () => (await read('backlog.age')) >= 0.2);
  expect(await read('backlog.age')).toBeLessThanOrEqual((Date.now() - setAt + 5) / 1000);
});

test('only the first call of an entry counts as late', async () => {
  const collect = startMetrics();
  const server = await RedisServer.start();
  const errors = [new RetryLater(0), new Error('no luck')];
  const orders = durable({ attempts: 1 }, () => errors.length && Promise.reject(errors.shift()));
  const { keys, groups } = await startApp({ connection: server.url }, [orders]);

  await keys.set('order:1', '', { ttlMs: 0 });
  await until(async () => (await groups.replay('orders')) === 1);
  await orders.received(3);

  expect((await collect())['keyspace.lateness'][0].value.count).toBe(1);
});

test('the work of an instance that has gone ages too', async () => {
  const server = await RedisServer.start();
  const orders = durable({ leaseMs: 100 }, () => new Promise(() => {}));
  const worker = await startApp({ connection: server.url, shutdownTimeoutMs: 1 }, [orders]);
  const { groups } = await startApp({ connection: server.url }, []);
  await worker.keys.set('order:1', '', { ttlMs: 0 });
  await orders.received(1);
  await worker.app.close();

  await until(async () => (await groups.stats('orders')).oldestDueMs > 50);
  expect(await groups.stats('orders')).toMatchObject({ due: 1, running: 0 });
});

test('the lateness of a non-durable expiry has no label', async () => {
  const collect = startMetrics();
  const server = await RedisServer.start();
  const { status } = await startApp({ connection: server.url }, [recorder(OnKeyExpired())]);
  await until(() => !status().scanning);

  let id = 0;
  const lateness = await until(async () => {
    await server.call('SET', `coupon:${id++}`, '', 'PX', 100);
    return (await collect())['keyspace.lateness'];
  });
  expect(lateness).toEqual([{ value: expect.objectContaining({ count: expect.any(Number) }) }]);
});

test('handlers of one name add up their queues', async () => {
  const collect = startMetrics();
  const server = await RedisServer.start();
  let release;
  const held = new Promise((resolve) => (release = resolve));
  const handlers = [1, 2].map(() => recorder(OnKeySet('*', { concurrency: 1 }), () => held));
  const { status } = await startApp({ connection: server.url }, handlers);
  onCleanup(release);

  await server.call('MSET', 'a', '', 'b', '');
  await until(() => status().counters.events === 2);
  expect((await collect())['keyspace.queue.depth']).toContainEqual({
    handler: 'Recorder.handle',
    value: 2,
  });
});

test('in an outage the counters are still read, and Redis is not asked', async () => {
  const collect = startMetrics();
  const server = await RedisServer.start();
  const { status } = await startApp({ connection: server.url }, [durable()]);
  await server.kill();
  await until(() => status().state === 'down');

  const nextTurn = new Promise((resolve) => setImmediate(resolve, 'waited for Redis'));
  const collected = await Promise.race([collect(), nextTurn]);
  expect(collected['keyspace.gaps']).toEqual([{ value: 1 }]);
  expect(collected['keyspace.backlog']).toBeUndefined();
});

test('a closed app is no longer observed', async () => {
  const collect = startMetrics();
  const server = await RedisServer.start();
  const { app } = await startApp({ connection: server.url }, [durable()]);

  await app.close();
  expect(await collect()).toEqual({});
});
