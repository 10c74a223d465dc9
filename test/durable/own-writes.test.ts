import { callsOf, RedisServer, until } from '../support/index.js';
import {
  bringForward,
  drained,
  evictAll,
  heardAll,
  holds,
  LATER,
  orders,
  place,
  startShop,
  startUnattended,
  valuesOf,
} from './shop.js';

const NAMES = orders(300);

async function startScanned(server, settings) {
  const shop = await startShop(server, settings);
  await until(() => !shop.status().scanning);
  return shop;
}

/** Only adoption asks for a key's type. */
const reads = (server) => callsOf(server, 'type');

it('does not read back what set() has just written', async () => {
  const server = await RedisServer.start();
  const shop = await startScanned(server);

  for (const key of NAMES) await place(shop, [key], LATER);
  await heardAll(server);

  expect(await reads(server)).toBeLessThan(NAMES.length / 2);
  await holds(shop, { scheduled: NAMES.length });
});

it("keeps the last value when another client's write races a set()", async () => {
  const server = await RedisServer.start();
  const shop = await startScanned(server);
  const theirs = (key) => server.call('SET', key, 'theirs', 'EX', 3600);

  for (const [index, key] of NAMES.entries()) {
    const ours = shop.keys.set(key, 'ours', LATER);
    if (index % 3 === 1) await new Promise(setImmediate);
    if (index % 3 === 2) await ours;
    await Promise.all([ours, theirs(key)]);
  }
  await heardAll(server);

  const values = await server.call('MGET', ...NAMES);
  for (const key of NAMES) await server.call('PEXPIRE', key, 30);
  await drained(shop);
  expect(valuesOf(shop.events)).toEqual(Object.fromEntries(NAMES.map((k, i) => [k, values[i]])));
});

it("follows another client's write that races a set() which is refused", async () => {
  const server = await RedisServer.start();
  const shop = await startScanned(server, { module: { ledgerBudgetBytes: 1 } });
  await shop.keys.set('order:1', 'first', LATER);
  const recorded = () => server.call('HGET', 'keyspace:{all}/orders/records', 'order:1');

  for (let round = 0; round < 20; round++) {
    const refused = expect(shop.keys.set('order:1', 'ours', LATER)).rejects.toThrow('budget');
    await Promise.all([refused, server.call('SET', 'order:1', `theirs ${round}`, 'EX', 3600)]);
    await until(async () => (await recorded()).endsWith(`theirs ${round}`));
  }

  await bringForward(shop, ['order:1']);
  await drained(shop);
  expect(valuesOf(shop.events)).toEqual({ 'order:1': 'theirs 19' });
});

it.each([
  ['cancel() that finds no key', (keys) => keys.cancel('order:1')],
  ['expire() that finds no key', (keys) => keys.expire('order:1', LATER)],
  ['cancel() of a key that was evicted', (keys) => keys.cancel('order:1'), true],
  ['expire() of a key that was evicted', (keys) => keys.expire('order:1', LATER), true],
])("takes no event of another client's for that of a %s", async (_, call, isEvicted = false) => {
  const server = await RedisServer.start({ args: ['--maxmemory-policy', 'volatile-lru'] });
  const shop = await startScanned(server);
  if (isEvicted) {
    await place(shop, ['order:1'], LATER);
    await evictAll(server);
    await heardAll(server);
  }

  expect(await call(shop.keys)).toBe(isEvicted);

  for (const [scheduled, ...command] of [
    [0, 'SET', 'order:1', 'theirs'],
    [1, 'EXPIRE', 'order:1', 3600],
    [0, 'DEL', 'order:1'],
  ]) {
    await server.call(...command);
    await heardAll(server);
    expect(await shop.groups.stats('orders')).toMatchObject({ scheduled });
  }
});

it('reaches a new group from a busy writer as soon as that group has booted', async () => {
  const server = await RedisServer.start();
  const producer = await startUnattended(server);
  let isWriting = true;
  const busy = (async () => {
    while (isWriting) await place(producer, ['order:busy'], LATER);
  })();

  for (const group of ['a', 'b', 'c', 'd', 'e']) {
    await startShop(server, { group, watch: false });
    await place(producer, [`order:${group}`], LATER);
    const records = `keyspace:{all}/${group}/records`;
    expect(await server.call('HEXISTS', records, `order:${group}`)).toBe(1);
  }
  isWriting = false;
  await busy;
});
