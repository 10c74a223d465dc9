import { fillKeys, RedisServer, toArgs, until } from '../support/index.js';
import {
  bringForward,
  contentOf,
  drained,
  evictAll,
  expired,
  heardAll,
  holds,
  keysOf,
  LATER,
  NOW,
  ORDERS,
  PATIENTLY,
  place,
  startProducer,
  startShop,
  valuesOf,
} from './shop.js';

/** Of a record, as docs/internals/ledger.md gives them. */
const [STATE_AT, IN_DOUBT] = [8, 3];
const EVICTING = { maxmemory: '100mb', 'maxmemory-policy': 'volatile-lru' };

async function startScanned(server, settings = {}) {
  const shop = await startShop(server, settings);
  await until(() => !shop.status().scanning, PATIENTLY);
  return shop;
}

async function evictOne(server) {
  await server.call('SET', 'cache', '', 'EX', 3600);
  await evictAll(server);
}

const doubts = ({ events }) => events.map(({ inDoubt }) => inDoubt);

/** The server's settings, what happens after the deletion, and whether the orders fire. */
const UNHEARD_DELETIONS = {
  'no limit': [{}, () => {}, false],
  'no limit, and a restart': [{}, restart, false],
  'nothing ever evicted': [EVICTING, () => {}, false],
  'an eviction': [EVICTING, evictOne, true],
  'an eviction that CONFIG RESETSTAT hides': [EVICTING, hideEviction, true],
  'a restart': [EVICTING, restart, true],
};

async function restart(server) {
  await server.shutdown({ save: true });
  await server.restart();
}

async function hideEviction(server) {
  await evictOne(server);
  await server.call('CONFIG', 'RESETSTAT');
  await fillKeys(server.admin, 10_000);
}

it.each(Object.entries(UNHEARD_DELETIONS))(
  'takes keys that went missing unheard for deleted, unless they may have been evicted: %s',
  async (_, [config, meanwhile, fires]) => {
    const server = await RedisServer.start({ args: toArgs(config) });
    const before = await startScanned(server);
    await place(before, ORDERS, LATER);
    await before.app.close();
    await server.call('DEL', ...ORDERS);
    await meanwhile(server);

    const shop = await startScanned(server);

    await heardAll(server);
    const record = await server.admin.hgetBuffer('keyspace:{all}/orders/records', ORDERS[0]);
    expect(record && record[STATE_AT]).toBe(fires ? IN_DOUBT : null);
    await holds(shop, { scheduled: fires ? ORDERS.length : 0 });
    await Promise.all(ORDERS.map((key) => shop.keys.expire(key, NOW)));
    await drained(shop);
    expect(valuesOf(shop.events)).toEqual(
      Object.fromEntries(fires ? ORDERS.map((key) => [key, contentOf(key)]) : []),
    );
  },
);

it('delivers in doubt a key that may have been evicted', async () => {
  const server = await RedisServer.start({ args: toArgs(EVICTING) });
  const before = await startScanned(server);
  await before.app.close();
  await place(await startProducer(server), ['order:1'], { ttlMs: 1500 });
  await evictAll(server);

  const shop = await startShop(server);
  await drained(shop);

  expect(doubts(shop)).toEqual([true]);
});

it('is in no doubt about an eviction that it has heard, nor about later deletions', async () => {
  const server = await RedisServer.start({ args: toArgs(EVICTING) });
  const before = await startScanned(server);
  await place(before, ['order:evicted'], LATER);
  await evictAll(server);
  await heardAll(server);
  await place(before, ['order:paid'], LATER);
  await before.app.close();
  await server.call('DEL', 'order:paid');

  const shop = await startScanned(server);
  await holds(shop, { scheduled: 1 });
  await bringForward(shop, ['order:evicted']);
  await drained(shop);

  expect(shop.events).toMatchObject([{ key: 'order:evicted', inDoubt: false }]);
});

it.each([true, false])(
  'doubts a deadline that passed unheard, through a retry too, if watch is %s',
  async (watch) => {
    const server = await RedisServer.start();
    await (await startShop(server, { watch })).app.close();
    const producer = await startProducer(server);
    await place(producer, ['order:unheard'], { ttlMs: 100 });
    await expired(server, ['order:unheard']);

    const body = ({ attempt }) => attempt === 1 && Promise.reject(new Error('Not yet'));
    const shop = await startShop(server, { watch, body, backoffMs: 1 });
    await drained(shop);
    await place(shop, ['order:heard'], { ttlMs: 100 });
    await drained(shop);

    expect(keysOf(shop.events)).toHaveLength(4);
    expect(doubts(shop)).toEqual([watch, watch, false, false]);
  },
);
