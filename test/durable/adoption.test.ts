import { RedisServer, serverVersion, until } from '../support/index.js';
import { itFrom } from '../support/versions.js';
import {
  allowEviction,
  bringForward,
  drained,
  expectOnceEach,
  expired,
  gate,
  heardAll,
  holds,
  keysOf,
  LATER,
  NOW,
  place,
  serverTime,
  SOON,
  startProducer,
  startShop,
  startUnattended,
  valuesOf,
} from './shop.js';

let server, other;
beforeEach(async () => {
  server = await RedisServer.start();
  other = server.client();
});

async function startScanned(settings) {
  const shop = await startShop(server, settings);
  await until(() => !shop.status().scanning);
  return shop;
}

describe("another client's key, while an instance listens", () => {
  let shop;
  beforeEach(async () => {
    shop = await startScanned();
    await other.set('order:1', 'tea', 'EX', 3600);
    await holds(shop, { scheduled: 1 });
  });

  async function deliveredAfterExpiring(...names) {
    await heardAll(server);
    for (const key of names) await other.pexpire(key, 20);
    await drained(shop);
    return shop.events.map(({ key, value }) => [key, value]);
  }

  it.each([
    ['DEL', 'order:1'],
    ['UNLINK', 'order:1'],
    ...(serverVersion.atLeast('6.2') ? [['GETDEL', 'order:1']] : []),
    ['PERSIST', 'order:1'],
    ['SET', 'order:1', 'no TTL'],
    ['RENAME', 'order:1', 'archive:1'],
    ['MOVE', 'order:1', 1],
  ])('is cancelled by %s', async (...command) => {
    await other.call(...command);

    expect(await deliveredAfterExpiring()).toEqual([]);
  });

  itFrom('6.2')('follows RENAME and COPY', async () => {
    await other.rename('order:1', 'order:2');
    await other.copy('order:2', 'order:3');
    await heardAll(server);
    await holds(shop, { scheduled: 2 });

    expect(await deliveredAfterExpiring('order:2', 'order:3')).toEqual([
      ['order:2', 'tea'],
      ['order:3', 'tea'],
    ]);
  });

  it('follows a new TTL, to the millisecond', async () => {
    const at = (await serverTime(server)) + 7_200_123;

    await other.pexpireat('order:1', at);
    await heardAll(server);

    expect(await other.zscore('keyspace:{all}/orders/due', 'order:1')).toBe(String(at));
  });

  it('comes with its latest value', async () => {
    await other.set('order:1', 'coffee', 'KEEPTTL');
    await other.append('order:1', ' and cake');

    expect(await deliveredAfterExpiring('order:1')).toEqual([['order:1', 'coffee and cake']]);
  });

  it('is not cancelled by the deletion of an earlier key of its name', async () => {
    await other.multi().del('order:1').set('order:1', 'coffee', 'EX', 3600).exec();

    expect(await deliveredAfterExpiring('order:1')).toEqual([['order:1', 'coffee']]);
  });

  it('is left alone if it does not match, has no TTL, or is in another db', async () => {
    await other.set('invoice:1', '', 'PX', 1);
    await other.set('order:forever', '');
    await server.client({ db: 1 }).set('order:2', '', 'PX', 1);

    expect(await deliveredAfterExpiring('order:1')).toEqual([['order:1', 'tea']]);
  });
});

it("honours another client's DEL of a key from ExpiringKeys", async () => {
  const shop = await startShop(server);
  await place(shop, ['order:1'], LATER);

  await other.del('order:1');

  await drained(shop);
  expect(shop.events).toEqual([]);
});

it('keeps the promise of an expire() for a key that may have been evicted, and was deleted', async () => {
  await allowEviction(server);
  await place(await startUnattended(server), ['order:1'], LATER);
  await other.del('order:1');
  await bringForward(await startProducer(server), ['order:1'], LATER);

  const shop = await startScanned();
  await heardAll(server);
  await bringForward(shop, ['order:1']);
  await drained(shop);

  expectOnceEach(shop.events, ['order:1']);
});

it('keeps an expiry that waits for a free worker, whatever then happens to the name', async () => {
  const { open, body } = gate();
  const shop = await startScanned({ concurrency: 1, body });
  await place(shop, ['order:blocker'], NOW);
  await shop.received(1);
  await place(shop, ['order:1', 'order:2'], SOON);
  await expired(server, ['order:1', 'order:2']);

  await other.set('order:1', 'again', 'EX', 3600);
  await other.multi().set('order:2', 'again').del('order:2').exec();
  await heardAll(server);
  open();

  await holds(shop, { scheduled: 1 });
  expectOnceEach(shop.events, ['order:1', 'order:2', 'order:blocker']);
});

it('finds keys from before the first boot by a scan', async () => {
  await other.set('order:1', 'tea', 'EX', 3600);
  await other.set('order:forever', 'tea');

  const shop = await startScanned();
  await holds(shop, { scheduled: 1 });
  await other.pexpire('order:1', 30);
  await drained(shop);

  expect(valuesOf(shop.events)).toEqual({ 'order:1': 'tea' });
});

describe('the limits', () => {
  it('a key that comes and goes while no instance listens leaves no trace', async () => {
    await startUnattended(server);
    await other.set('order:1', 'tea', 'PX', 1);
    await expired(server, ['order:1']);

    const shop = await startScanned();
    await heardAll(server);

    await drained(shop);
    expect(shop.events).toEqual([]);
  });

  it('a key that expires before it can be read comes once, without a value', async () => {
    const shops = [await startScanned(), await startScanned()];
    const writeAndOutlast = `
      redis.call('SET', KEYS[1], 'tea', 'PX', 1)
      for i = 1, 20000 do redis.call('TIME') end`;

    await other.eval(writeAndOutlast, 1, 'order:1');
    await until(() => shops.some(({ events }) => events.length > 0));
    await heardAll(server);
    for (const { app } of shops) await app.close();

    await drained(await startProducer(server));
    expect(shops.flatMap(({ events }) => events)).toMatchObject([
      { key: 'order:1', value: undefined },
    ]);
  });

  it('an unheard DEL cancels, if found before the deadline on a server that cannot evict', async () => {
    await place(await startUnattended(server), ['order:1', 'order:2'], LATER);
    await other.del('order:1');

    const shop = await startScanned();

    await holds(shop, { scheduled: 1 });
    expect(await shop.keys.cancel('order:1')).toBe(false);
    expect(shop.events).toEqual([]);
  });

  it('an unheard DEL does not cancel if found after the deadline', async () => {
    const producer = await startUnattended(server);
    await place(producer, ['order:1'], { ttlMs: 200 });
    await other.del('order:1');
    await holds(producer, { due: 1 });

    const shop = await startShop(server);
    await drained(shop);

    expect(keysOf(shop.events)).toEqual(['order:1']);
  });

  it('a key that outlives its recorded deadline unheard comes in doubt, beside its new one', async () => {
    const producer = await startUnattended(server);
    await place(producer, ['order:1', 'order:2'], SOON);
    await other.set('order:1', 'extended', 'EX', 3600);
    await other.set('order:2', 'kept for good');
    await holds(producer, { due: 2 });

    const shop = await startScanned();
    await heardAll(server);
    await holds(shop, { scheduled: 1 });
    expectOnceEach(shop.events, ['order:1', 'order:2']);

    await other.pexpire('order:1', 30);
    await drained(shop);
    expect(shop.events.at(-1)).toMatchObject({ key: 'order:1', value: 'extended', inDoubt: false });
  });
});

const hasFieldTtls = serverVersion.atLeast('7.4');
(hasFieldTtls ? it : it.skip)('delivers a hash whose fields have all run out', async () => {
  const producer = await startUnattended(server);
  await other.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
  await other.hset('order:1', 'item', 'tea');
  await other.call('HPEXPIRE', 'order:1', 30, 'FIELDS', 1, 'item');
  const over = (await serverTime(server)) + 30;
  await until(async () => (await serverTime(server)) > over);
  const existed = await producer.keys.expire('order:1', NOW);

  const shop = await startShop(server);
  await drained(shop);

  expect(valuesOf(shop.events)).toEqual(existed ? { 'order:1': {} } : {});
});
