import { setTimeout as pause } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { OnHashFieldExpired, OnKeySet } from '../../lib/index.js';
import { KeyspaceTester } from '../../lib/testing/index.js';
import { recorder } from '../support/app.js';
import { gate } from '../support/gate.js';
import { onCleanup } from '../support/index.js';
import { durable, fail, HOUR_MS, reminder } from '../testing/handlers.js';
import { compileTester, startTester } from '../testing/tester-app.js';

const everyUse = (keyspace) => [
  () => keyspace.expire('a'),
  () => keyspace.emit('del', 'a'),
  () => keyspace.gap(),
  () => keyspace.advance(1),
  () => keyspace.settled(),
  async () => keyspace.get('a'),
  async () => keyspace.errors,
];

test('used unattached or before init(), it says so', async () => {
  const { keyspace, keys } = await compileTester([durable()]);
  await keys.set('order:1', '', { ttlMs: 1 });

  for (const use of [...everyUse(keyspace), ...everyUse(new KeyspaceTester())]) {
    await expect(use()).rejects.toThrow('await app.init() first');
  }
});

test('a key that was set before init() is delivered after it', async () => {
  const orders = durable();
  const { keyspace, keys, app } = await compileTester([orders]);
  await keys.set('order:1', 'early', { ttlMs: 0 });

  await app.init();
  await keyspace.settled();
  expect(orders.events).toMatchObject([{ value: 'early' }]);
});

test('close() waits for a running handler; then only the results can be read', async () => {
  const orders = durable({}, () => pause(20).then(() => Promise.reject(new Error('late'))));
  const { keyspace, app } = await startTester([orders]);
  void keyspace.expire('order:1');
  await orders.received(1, { intervalMs: 1 });

  await app.close();
  expect(keyspace.errors).toHaveLength(1);
  await expect(keyspace.expire('order:2')).rejects.toThrow('the app has stopped');
});

test('only advance() moves the clock, and deadlines fire in their order', async () => {
  const orders = durable();
  const { keyspace, keys } = await startTester([orders]);
  await keys.set('order:late', '', { ttlMs: 3 });
  await keys.set('order:soon', '', { ttlMs: 2 });
  await pause(10);

  await keyspace.advance(1);
  expect(orders.keys()).toEqual([]);
  await keyspace.advance(2);
  expect(orders.keys()).toEqual(['order:soon', 'order:late']);
});

test('a deadline that a handler sets fires within the same advance()', async () => {
  const orders = durable({}, ({ key }) => keys.set(key, '', { ttlMs: 1000 }));
  const { keyspace, keys } = await startTester([orders]);
  await keys.set('order:1', '', { ttlMs: 1000 });

  await keyspace.advance(3500);
  expect(orders.events).toHaveLength(3);
});

test('a reminder has the default attempts and concurrency of a durable group', async () => {
  const { open, opened } = gate();
  const reminders = reminder({ beforeMs: 1000 * HOUR_MS }, () => opened.then(fail));
  const { keyspace, keys, groups } = await startTester([reminders]);
  const names = Array.from({ length: 20 }, (_, id) => `order:${id}`);
  await Promise.all(names.map((key) => keys.set(key, '', { ttlMs: 999 * HOUR_MS })));

  await reminders.received(16);
  expect(await groups.stats('remind')).toMatchObject({ running: 16, due: 4 });
  open();
  await keyspace.advance(30 * HOUR_MS);
  const { items } = await groups.deadLetters('remind');
  expect(items.map(({ attempts }) => attempts)).toEqual(names.map(() => 30));
});

test('retries follow the doubling backoff', async () => {
  const orders = durable({}, () => Promise.reject(new Error('no luck')));
  const { keyspace, groups } = await startTester([orders]);
  await keyspace.expire('order:1');

  for (const [index, backoffMs] of [1000, 2000, 4000].entries()) {
    await keyspace.advance(backoffMs - 1);
    expect(orders.events).toHaveLength(index + 1);
    await keyspace.advance(1);
    expect(orders.events).toHaveLength(index + 2);
  }
  await keyspace.advance(30 * 3_600_000);
  expect((await groups.deadLetters('orders')).items).toMatchObject([{ attempts: 30 }]);
});

test('expire() uses up the stored key and its deadline', async () => {
  const orders = durable();
  const { keyspace, keys } = await startTester([orders]);
  const at = new Date(Date.now() + 60_000);
  await keys.set('order:1', 'tea', { at });
  expect(keyspace.get('order:1')).toEqual({ value: 'tea', expiresAt: at });

  await keyspace.emit('expired', 'order:1');
  expect(keyspace.get('order:1')).toBeUndefined();
  await keyspace.advance(60_000);
  expect(orders.events).toMatchObject([{ value: 'tea' }]);
});

test('it waits for slow handlers that give each other work', async () => {
  const order = [];
  const slowly = (next) => async (event) => {
    await pause(5);
    order.push(`${event.type} ${event.key}`);
    await next(event);
  };
  const hour = { ttlMs: 3_600_000 };
  const close = slowly(({ key }) => key === 'order:1' && keys.set('order:2', '', hour));
  const hurry = slowly(({ key }) => keys.expire(key, { ttlMs: 0 }));
  const { keyspace, keys } = await startTester([durable({}, close), recorder(OnKeySet(), hurry)]);

  await keyspace.expire('order:1');
  expect(order).toEqual(['expired order:1', 'set order:2', 'expired order:2']);
});

test('emit() carries fields and bytes, and gap() its period', async () => {
  const hashes = recorder(OnHashFieldExpired());
  const { keyspace, allGaps } = await startTester([hashes]);
  const keyBuffer = Buffer.from([0xff]);
  const period = { from: new Date(1), to: new Date(2) };

  await keyspace.emit('hexpired', keyBuffer, { fields: ['a'] });
  await keyspace.gap('flush', period);
  expect(hashes.events).toMatchObject([{ keyBuffer, fields: ['a'] }]);
  expect(allGaps.at(-1)).toEqual({ reason: 'flush', ...period });
});

test("an app with no handler writes for another app's group", async () => {
  const other = { groups: { orders: 'order:*' } };
  const { keyspace, keys, groups, status } = await startTester([], {}, other);
  await keys.set('order:1', 'tea', { ttlMs: 10 });

  await keyspace.advance(10);
  expect(await groups.stats('orders')).toMatchObject({ due: 1 });
  expect(status().unattendedGroups).toEqual(['orders']);
  expect(await groups.remove('orders')).toBe(true);
});

test("it works under jest's fake timers", async () => {
  jest.useFakeTimers({ now: new Date('2020-01-01') });
  onCleanup(() => jest.useRealTimers());
  const orders = durable();
  const { keyspace, keys } = await startTester([orders]);
  await keys.set('order:1', '', { at: new Date('2020-01-02') });

  await keyspace.advance(24 * 3_600_000);
  expect(orders.events).toMatchObject([{ expiredAt: new Date('2020-01-02') }]);
});

test('an app that is idle holds no timer that would keep the process alive', async () => {
  const timers = () => process.getActiveResourcesInfo().filter((name) => name === 'Timeout').length;
  const before = timers();
  const { keyspace } = await startTester([durable()]);

  await keyspace.expire('order:1');
  expect(timers()).toBeLessThanOrEqual(before);
});

test('get() has the bytes of a value that is no text', async () => {
  const { keyspace, keys } = await startTester([durable()]);
  await keys.set('order:1', Buffer.from([0xff]), { ttlMs: 1 });

  expect(keyspace.get('order:1').value).toBeUndefined();
  expect(keyspace.get('order:1').valueBuffer).toEqual(Buffer.from([0xff]));
});

test('a deadline made from now() is exact, however far the clock is from Date', async () => {
  const orders = durable();
  const { keyspace, keys } = await startTester([orders]);
  const start = keyspace.now().getTime();
  await pause(5);
  await keyspace.advance(86_400_000);
  expect(keyspace.now()).toEqual(new Date(start + 86_400_000));
  await keys.set('order:1', '', { at: new Date(keyspace.now().getTime() + 1000) });

  await keyspace.advance(999);
  expect(orders.events).toEqual([]);
  await keyspace.advance(1);
  expect(orders.events).toMatchObject([{ expiredAt: keyspace.now() }]);
});

test('a reminder comes on the millisecond, however much real time goes by', async () => {
  const reminders = reminder({ beforeMs: 2 });
  const { keyspace, keys } = await startTester([reminders]);
  await keys.set('order:1', '', { ttlMs: 3 });
  await pause(20);
  expect(reminders.events).toEqual([]);

  await keyspace.advance(1);
  expect(reminders.keys()).toEqual(['order:1']);
});

test('a handler that pauses its group is the last to be called', async () => {
  const orders = durable(
    { concurrency: 1 },
    ({ key }) => key === 'order:5' && groups.pause('orders'),
  );
  const { keyspace, keys, groups } = await startTester([orders]);
  for (let id = 0; id < 10; id++) await keys.set(`order:${id}`, '', { ttlMs: 1 });

  await keyspace.advance(100);
  expect(orders.keys().at(-1)).toBe('order:5');
  expect(await groups.stats('orders')).toMatchObject({ due: 4, running: 0 });
});

test.each([
  [(keyspace) => keyspace.expire(1), 'the key must be a string or a Buffer; received 1'],
  [(keyspace) => keyspace.expire('a', { value: 1 }), 'value must be a string'],
  [(keyspace) => keyspace.expire('a', { ttl: 1 }), 'ttl is not an option'],
  [(keyspace) => keyspace.emit('expird', 'a'), 'received "expird"'],
  [(keyspace) => keyspace.emit('del', 'a', { db: -1 }), 'db must be a whole number'],
  [(keyspace) => keyspace.gap('lost'), 'the reason must be one of startup'],
  [(keyspace) => keyspace.gap('flush', { from: 0 }), 'from must be a valid Date'],
  [(keyspace) => keyspace.advance(NaN), 'ms must be a whole number'],
  [async () => new KeyspaceTester({ groups: { orders: 'a:<' } }), 'the pattern "a:<"'],
])('bad input is refused: %#', async (use, message) => {
  const { keyspace } = await startTester([]);
  await expect(use(keyspace)).rejects.toThrow(message);
});
