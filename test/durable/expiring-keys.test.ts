import { ExpiringKeys } from '../../lib/index.js';
import { startApp } from '../support/app.js';
import { RedisServer, toArgs, until } from '../support/index.js';
import {
  bringForward,
  drained,
  expectOnceEach,
  expired,
  handler,
  heardAll,
  holds,
  keysOf,
  LATER,
  NOW,
  orders,
  place,
  serverTime,
  SOON,
  startProducer,
  startShop,
  startUnattended,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

describe('set()', () => {
  it('writes an ordinary key with a real TTL', async () => {
    const shop = await startShop(server);

    await shop.keys.set('order:1', 'tea', LATER);

    expect(await server.call('GET', 'order:1')).toBe('tea');
    expect(await server.call('TTL', 'order:1')).toBeGreaterThan(3500);
  });

  it('leads to one call that describes the expiry', async () => {
    const shop = await startShop(server);
    const at = new Date(Date.now() + 100);

    await shop.keys.set('order:42', 'tea', { at });
    await drained(shop);

    expect(shop.events).toEqual([
      {
        type: 'expired',
        key: 'order:42',
        keyBuffer: Buffer.from('order:42'),
        db: 0,
        params: { id: '42' },
        id: expect.any(String),
        expiredAt: at,
        value: 'tea',
        valueBuffer: Buffer.from('tea'),
        inDoubt: false,
        attempt: 1,
      },
    ]);
    expect(shop.events[0].signal.aborted).toBe(false);
    expect(shop.status().counters.deliveries).toBe(1);
  });

  it.each([true, false])('is never early, with watch: %s', async (watch) => {
    const lateness = [];
    const body = ({ expiredAt }) => lateness.push(Date.now() - expiredAt.getTime());
    const shop = await startShop(server, { body, watch });

    await Promise.all(orders(100).map((key, i) => place(shop, [key], { ttlMs: 20 + 2 * i })));
    await drained(shop);

    expect(lateness).toHaveLength(100);
    expect(Math.min(...lateness)).toBeGreaterThanOrEqual(0);
  });

  it('fires a deadline in the past, once, and leaves no key', async () => {
    const shop = await startShop(server);
    await place(shop, ['order:1', 'order:2'], LATER);
    const at = new Date('2001-02-03');

    await place(shop, ['order:0', 'order:1'], { at });
    await bringForward(shop, ['order:2'], { at });
    await heardAll(server);
    await drained(shop);

    expectOnceEach(shop.events, ['order:0', 'order:1', 'order:2']);
    expect(shop.events.map(({ expiredAt }) => expiredAt)).toEqual([at, at, at]);
    expect(await server.call('KEYS', 'order:*')).toEqual([]);
  });

  it('takes the furthest deadlines', async () => {
    const shop = await startShop(server);

    await place(shop, ['order:1'], { at: new Date(8.64e15) });
    await place(shop, ['order:2'], { ttlMs: 1e15 });
    await heardAll(server);

    await holds(shop, { scheduled: 2 });
    expect(await server.call('TTL', 'order:1')).toBeGreaterThan(8e12);
    expect(shop.status().state).toBe('up');
  });

  it('replaces a deadline that has not passed', async () => {
    const shop = await startShop(server);

    await shop.keys.set('order:1', 'first', LATER);
    await shop.keys.set('order:1', 'second', SOON);
    await drained(shop);

    expect(shop.events).toMatchObject([{ value: 'second' }]);
  });
});

describe.each([true, false])('a deadline that has passed, with watch: %s', (watch) => {
  let producer;
  beforeEach(async () => {
    producer = await startUnattended(server, { watch });
    await producer.keys.set('order:1', 'first', SOON);
    await expired(server, ['order:1']);
  });

  async function deliveredValues() {
    const shop = await startShop(server, { watch });
    await drained(shop);
    expect(new Set(shop.events.map(({ id }) => id)).size).toBe(shop.events.length);
    return shop.events.map(({ value }) => value);
  }

  it('can be neither moved nor cancelled', async () => {
    expect(await producer.keys.expire('order:1', LATER)).toBe(false);
    expect(await producer.keys.cancel('order:1')).toBe(false);

    expect(await deliveredValues()).toEqual(['first']);
  });

  it('is not merged with a new one', async () => {
    await producer.keys.set('order:1', 'second', SOON);

    expect(await deliveredValues()).toEqual(['first', 'second']);
  });

  it('is not cancelled with a new one', async () => {
    await producer.keys.set('order:1', 'second', LATER);
    expect(await producer.keys.cancel('order:1')).toBe(true);

    expect(await deliveredValues()).toEqual(['first']);
  });
});

describe('expire() and cancel()', () => {
  it('are false for a key that does not exist', async () => {
    const shop = await startShop(server);

    expect(await shop.keys.expire('order:1', SOON)).toBe(false);
    expect(await shop.keys.cancel('order:1')).toBe(false);
  });

  // Redis 7.2.4 would hand such a number from a script to a command as 4e+12.
  it('take a moment that is a round number', async () => {
    const shop = await startShop(server);
    const expiresAt = async () => (await shop.keys.get('order:1')).expiresAt.getTime();

    await shop.keys.set('order:1', '', { at: new Date(3e12) });
    expect(await expiresAt()).toBe(3e12);
    expect(await shop.keys.expire('order:1', { at: new Date(4e12) })).toBe(true);
    expect(await expiresAt()).toBe(4e12);
    expect(await shop.keys.extend('order:1', 1e11)).toEqual(new Date(4.1e12));

    await server.call('SET', 'order:2', '');
    await server.call('PEXPIREAT', 'order:2', 4e12);
    await holds(shop, { scheduled: 2 });
  });

  it('count the new deadline from now', async () => {
    const shop = await startShop(server);
    await place(shop, ['order:1'], LATER);

    const before = await serverTime(server);
    await bringForward(shop, ['order:1'], { ttlMs: 100 });
    const after = await serverTime(server);
    await drained(shop);

    expect(shop.events[0].expiredAt - 100).toBeGreaterThanOrEqual(before);
    expect(shop.events[0].expiredAt - 100).toBeLessThanOrEqual(after);
  });

  it("work on other clients' keys that were never adopted", async () => {
    const producer = await startUnattended(server);
    await server.call('HSET', 'order:hash', 'item', 'tea');
    await server.call('SET', 'order:paid', '', 'EX', 3600);
    await server.call('SET', 'order:forever', '');

    expect(await producer.keys.expire('order:hash', SOON)).toBe(true);
    expect(await producer.keys.cancel('order:paid')).toBe(true);
    expect(await producer.keys.cancel('order:paid')).toBe(false);
    expect(await producer.keys.cancel('order:forever')).toBe(false);

    const shop = await startShop(server);
    await drained(shop);
    expect(shop.events).toMatchObject([{ key: 'order:hash', value: { item: 'tea' } }]);
    expect(await server.call('KEYS', 'order:*')).toEqual(['order:forever']);
  });

  it('work on keys that were evicted while nobody listened', async () => {
    await server.restart({ args: toArgs({ 'maxmemory-policy': 'volatile-lru' }) });
    const producer = await startUnattended(server, { module: { ledgerBudgetBytes: 1e8 } });
    await place(producer, ['order:1', 'order:2'], LATER);
    await server.call('CONFIG', 'SET', 'maxmemory', 1);
    await expired(server, ['order:1', 'order:2']);
    await server.call('CONFIG', 'SET', 'maxmemory', 0);
    const shop = await startShop(server);
    await until(() => !shop.status().scanning);

    expect(await shop.keys.cancel('order:1')).toBe(true);
    await bringForward(shop, ['order:2']);
    await drained(shop);

    expectOnceEach(shop.events, ['order:2']);
  });
});

it('carries out calls for one key in their order, also among keys of other groups', async () => {
  const [closing, carts] = [handler(), handler({ group: 'carts', pattern: 'cart:*' })];
  const shop = await startApp({ connection: server.url }, [closing, carts]);
  const { keys } = shop;
  const names = orders(100).map((key, i) => (i % 2 ? key : key.replace('order', 'cart')));

  const answers = await Promise.all(
    names.map((key) =>
      Promise.all([
        keys.cancel(key),
        keys.set(key, 'first', LATER),
        keys.cancel(key),
        keys.expire(key, LATER),
        keys.set(key, 'second', LATER),
        keys.expire(key, NOW),
        keys.cancel(key),
      ]),
    ),
  );
  await drained(shop);
  await drained(shop, 'carts');

  expect(answers).toEqual(names.map(() => [false, undefined, true, false, undefined, true, false]));
  const values = [...closing.events, ...carts.events].map(({ value }) => value);
  expect(values).toEqual(names.map(() => 'second'));
});

describe('the caller', () => {
  it('may have no handlers, and learns of a group that registers later', async () => {
    const producer = await startProducer(server);
    await expect(place(producer, ['order:1'], NOW)).rejects.toMatchObject({ code: 'NO_GROUP' });
    const shop = await startShop(server);

    await place(producer, ['order:1'], SOON);
    await drained(shop);

    expectOnceEach(shop.events, ['order:1']);
  });

  it('may have workers: false, and then registers its group but runs nothing', async () => {
    const cli = await startShop(server, { module: { workers: false } });
    await place(cli, ['order:1'], NOW);
    await holds(cli, { due: 1 });

    const shop = await startShop(server);
    await drained(shop);

    expect(cli.events).toEqual([]);
    expectOnceEach(shop.events, ['order:1']);
  });

  it('may be onModuleInit, on the very first boot', async () => {
    const closing = handler();
    const seeder = {
      provide: 'seeder',
      inject: [ExpiringKeys],
      useFactory: (keys) => ({ onModuleInit: () => keys.set('order:1', 'seed', NOW) }),
    };

    await drained(await startApp({ connection: server.url }, [seeder, closing]));

    expect(closing.events).toMatchObject([{ key: 'order:1', value: 'seed' }]);
  });

  it('may be the handler, which sets its own key again', async () => {
    const body = ({ key, value }) =>
      value.length < 4 && shop.keys.set(key, `${value}.`, { ttlMs: 5 });
    const shop = await startShop(server, { body });

    await shop.keys.set('order:1', '', SOON);
    await drained(shop);

    expect(keysOf(shop.events)).toHaveLength(5);
    expect(shop.events.map(({ value }) => value)).toEqual(['', '.', '..', '...', '....']);
  });
});
