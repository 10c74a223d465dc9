// An instance hears a key's events long after they happened, or while no leader records them.
import { RedisServer, TcpProxy, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import {
  allowEviction,
  drained,
  expired,
  heardAll,
  LATER,
  orders,
  PATIENTLY,
  place,
  serverTime,
  startProducer,
  startShop,
} from './shop.js';

let server;

beforeEach(async () => {
  server = await RedisServer.start();
});

async function startSettled({ url } = server) {
  const instance = await Instance.start({ connection: url });
  await until(async () => !(await instance.status()).scanning);
  return instance;
}

async function serverTimePasses(ms) {
  const end = (await serverTime(server)) + ms;
  await until(async () => (await serverTime(server)) > end, { intervalMs: 5 });
}

/** Gives each key a near deadline, deletes it in time, and waits until that deadline has passed. */
async function deleteAheadOfDeadline(producer, names) {
  await Promise.all(names.map((key) => producer.keys.expire(key, { ttlMs: 500 })));
  expect(await server.call('DEL', names)).toBe(names.length);
  await serverTimePasses(500);
}

it("a key's second expiry is delivered, though the leader has frozen since before its first", async () => {
  const leader = await startSettled();
  const follower = await startSettled();
  await server.call('SET', 'order:1', 'first', 'PX', 1500);
  await until(async () => (await server.call('PTTL', 'order:1')) < 100, { intervalMs: 5 });

  leader.pause();
  while (await server.call('EXISTS', 'order:1'));
  await until(() => follower.done().length === 1, { intervalMs: 2 });
  await server.call('SET', 'order:1', 'second', 'PX', 250);
  await expired(server, ['order:1']);

  await until(() => follower.done().length === 2, PATIENTLY);
  expect(new Set(follower.done().map(({ id }) => id)).size).toBe(2);
});

it("an earlier key's `expired` does not vouch for a key that was deleted in time", async () => {
  const names = orders(10);
  const instance = await startSettled();
  const producer = await startProducer(server);
  await place(producer, names, { ttlMs: 300 });
  instance.pause();
  await expired(server, names);
  for (const key of names) await producer.keys.set(key, 'deleted', { ttlMs: 1000 });
  await server.call('DEL', names);
  await serverTimePasses(1000);

  instance.resume();
  await drained(producer);

  const sure = instance.calls().filter(({ inDoubt }) => !inDoubt);
  expect(sure.filter(({ value }) => value === 'deleted')).toEqual([]);
  expect(instance.calls().filter(({ value }) => value !== 'deleted')).toHaveLength(names.length);
});

it("a later key's `expired` does not vouch for a displaced one that was deleted in time", async () => {
  const names = orders(10);
  const leader = await startSettled();
  const follower = await startSettled();
  const producer = await startProducer(server);
  await producer.groups.pause('orders');
  leader.pause();
  await place(producer, names, LATER);
  await deleteAheadOfDeadline(producer, names);
  for (const key of names) await producer.keys.set(key, 'expired', { ttlMs: 1 });
  await expired(server, names);
  await place(producer, names, LATER);

  await producer.groups.resume('orders');

  const valuesOf = (calls) => calls.map(({ value }) => value);
  const isExpired = (value) => value === 'expired';
  await until(() => valuesOf(follower.done()).filter(isExpired).length === names.length, PATIENTLY);
  const sure = follower.calls().filter(({ inDoubt }) => !inDoubt);
  expect(valuesOf(sure).every(isExpired)).toBe(true);
});

it("a later key's `expired` does not vouch for a claimed one that was deleted in time", async () => {
  const proxy = await TcpProxy.start(server);
  const instance = await startSettled(proxy);
  const producer = await startProducer(server);
  await place(producer, ['order:1'], LATER);
  proxy.freezeOnly('subscribers');
  await deleteAheadOfDeadline(producer, ['order:1']);
  await until(
    async () => (await producer.groups.stats('orders')).running + instance.calls().length,
  );
  await producer.keys.set('order:1', 'expired', { ttlMs: 1 });
  await expired(server, ['order:1']);

  proxy.thaw();
  await drained(producer);

  const doubts = instance.calls().map(({ value, inDoubt }) => value === 'expired' || inDoubt);
  expect(doubts).toEqual([true, true]);
});

it('a key that was changed and then deleted in time does not fire', async () => {
  const names = orders(10);
  const instance = await startSettled();
  const producer = await startProducer(server);
  instance.pause();
  await place(producer, names, LATER);
  for (const key of names) await server.call('APPEND', key, ', paid');
  await deleteAheadOfDeadline(producer, names);

  instance.resume();
  await drained(producer);

  expect(instance.calls()).toEqual([]);
});

it('a leader that stops casts no doubt on the deletions that it was reading', async () => {
  const names = orders(3000);
  const proxy = await TcpProxy.start(server);
  const leader = await startSettled();
  await startSettled(proxy);
  const producer = await startProducer(server);
  await place(producer, names, LATER);
  proxy.slowDown(100);

  let hasStopped = false;
  const stopped = leader.stop().then(() => (hasStopped = true));
  while (names.length > 0) {
    await server.call('DEL', names.pop());
    if (hasStopped) break;
  }
  await stopped;

  const scheduled = async () => (await producer.groups.stats('orders')).scheduled;
  await until(async () => (await scheduled()) === names.length);
});

it('expire() for a key that was deleted or evicted just now leads to a call in doubt', async () => {
  await allowEviction(server);
  const proxy = await TcpProxy.start(server);
  const shop = await startShop(proxy);
  await until(() => !shop.status().scanning);
  const producer = await startProducer(server);
  await place(producer, ['order:1'], LATER);
  await heardAll(server);

  proxy.freeze();
  await server.call('DEL', 'order:1');
  expect(await producer.keys.expire('order:1', { ttlMs: 500 })).toBe(true);
  proxy.thaw();

  await shop.received(1);
  expect(shop.events).toMatchObject([{ key: 'order:1', inDoubt: true }]);
});

it('a checkpoint that cannot be read leaves a missing key in doubt', async () => {
  const instance = await startSettled();
  await instance.keys('set', 'order:1', 'tea', { ttlMs: 3000 });

  await server.admin
    .multi()
    .client('KILL', 'TYPE', 'pubsub')
    .hset('keyspace:{groups}', 'heard:orders/', '{damaged')
    .del('order:1')
    .exec();

  await until(() => instance.done().length === 1, PATIENTLY);
  expect(instance.done()).toMatchObject([{ key: 'order:1', inDoubt: true }]);
});
