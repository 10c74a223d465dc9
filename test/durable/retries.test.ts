import { once } from 'node:events';
import { RedisServer, until } from '../support/index.js';
import {
  drained,
  expectOnceEach,
  fail,
  gate,
  holds,
  NOW,
  orders,
  place,
  serverTime,
  startShop,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

const firstScore = async (name) =>
  Number((await server.call('ZRANGE', `keyspace:{all}/orders/${name}`, 0, 0, 'WITHSCORES'))[1]);

it('retries under the same id with a doubling backoff, then keeps a dead letter', async () => {
  const times = [];
  const body = () => times.push(Date.now()) && fail();
  const shop = await startShop(server, { body, attempts: 4, backoffMs: 40 });

  await place(shop, ['order:1'], NOW);
  await holds(shop, { dead: 1 });

  const [{ id, expiredAt, value }] = shop.events;
  expect(shop.events).toMatchObject(
    [1, 2, 3, 4].map((attempt) => ({ attempt, id, expiredAt, value })),
  );
  for (const [index, backoff] of [40, 80, 160].entries()) {
    expect(times[index + 1] - times[index]).toBeGreaterThanOrEqual(backoff);
  }
  expect((await shop.groups.deadLetters('orders')).items).toEqual([
    {
      id,
      key: 'order:1',
      keyBuffer: Buffer.from('order:1'),
      expiredAt,
      value: 'content of order:1',
      valueBuffer: Buffer.from('content of order:1'),
      attempts: 4,
      error: 'The database is away',
    },
  ]);
  const errors = shop.logs.filter(({ level }) => level === 'error');
  expect(errors[3].message).toMatch(/Recorder.handle failed on "order:1", .*attempt 4/);
  expect(JSON.stringify(shop.logs)).not.toContain('content of');
});

it('spreads retries, and waits an hour at most', async () => {
  const shop = await startShop(server, { body: fail, backoffMs: 86_400_000 });

  await place(shop, orders(20), NOW);
  await shop.received(20);
  await holds(shop, { scheduled: 20 });

  const due = await server.call('ZRANGE', 'keyspace:{all}/orders/due', 0, -1, 'WITHSCORES');
  const now = await serverTime(server);
  const waits = due.filter((_, index) => index % 2).map((time) => time - now);
  expect(Math.max(...waits)).toBeLessThanOrEqual(3_600_000);
  expect(Math.max(...waits) - Math.min(...waits)).toBeGreaterThan(60_000);
});

it.each([
  ['undefined', undefined, 'undefined'],
  ['an object without a prototype', Object.create(null), 'an object'],
  ['control characters', new Error('a\0\n"b'), 'a\0\n"b'],
  ['a long message', new Error(`x${'🍵'.repeat(50_000)}`), `x${'🍵'.repeat(499)}\ufffd`],
])('records a rejection with %s', async (_, thrown, error) => {
  const shop = await startShop(server, { body: () => Promise.reject(thrown), attempts: 1 });

  await place(shop, ['order:1'], NOW);
  await holds(shop, { dead: 1 });

  expect((await shop.groups.deadLetters('orders')).items).toMatchObject([{ error }]);
});

it('aborts the signal at timeoutMs and retries, whatever the call does afterwards', async () => {
  const body = ({ signal }) => once(signal, 'abort');
  const shop = await startShop(server, { body, timeoutMs: 50, attempts: 2, backoffMs: 0 });

  await place(shop, ['order:1'], NOW);
  await holds(shop, { dead: 1 });

  const reason = 'The handler took longer than timeoutMs (50)';
  expect(shop.events.map(({ signal }) => signal.reason.message)).toEqual([reason, reason]);
  expect((await shop.groups.deadLetters('orders')).items).toMatchObject([{ error: reason }]);
});

it('frees the place of a call that never ends', async () => {
  const body = ({ key }) => key !== 'order:stuck' || new Promise(() => {});
  const shop = await startShop(server, { body, timeoutMs: 50, attempts: 1, concurrency: 1 });

  await place(shop, ['order:stuck'], { at: new Date(0) });
  await place(shop, ['order:1'], NOW);
  await holds(shop, { dead: 1 });

  expect(shop.events).toMatchObject([{ key: 'order:stuck' }, { key: 'order:1' }]);
});

it('keeps the lease of a long call alive, while its batch is acknowledged', async () => {
  const { open, body: wait } = gate();
  const names = orders(10);
  const body = ({ key }) => key !== names[0] || wait();
  const slow = await startShop(server, { body, leaseMs: 2000 });
  await place(slow, names, NOW);
  await holds(slow, { running: 1 });
  const rival = await startShop(server);

  const firstEnd = await firstScore('leases');
  await until(async () => (await firstScore('leases')) > firstEnd + 2000);
  open();
  await drained(slow);

  expectOnceEach(slow.events, names);
  expect(rival.events).toEqual([]);
  expect(slow.events[0].signal.aborted).toBe(false);
});
