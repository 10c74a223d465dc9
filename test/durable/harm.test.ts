import {
  fillKeys,
  onCleanup,
  RedisServer,
  serverVersion,
  toArgs,
  totalOf,
  until,
} from '../support/index.js';
import {
  drained,
  heardAll,
  holds,
  keysOf,
  LATER,
  orders,
  ORDERS,
  PATIENTLY,
  place,
  startShop,
  valuesOf,
} from './shop.js';

const MAXMEMORY = 20 * 2 ** 20;
const SESSION = 'x'.repeat(1900);
const SESSIONS = { pattern: 'session:*', group: 'sessions' };

/** Writes sessions until that share of the server's memory is in use, and gives their number. */
async function fill(server, share) {
  let count = 0;
  for (; (await totalOf(server, 'used_memory')) < share * MAXMEMORY; count += 100) {
    await fillKeys(server.admin, 100, { prefix: `session:${count}:`, value: SESSION });
  }
  return count;
}

const startLimited = (policy) =>
  RedisServer.start({ args: toArgs({ maxmemory: MAXMEMORY, 'maxmemory-policy': policy }) });

async function startScanned(server, settings = {}) {
  const shop = await startShop(server, settings);
  await until(() => !shop.status().scanning, PATIENTLY);
  return shop;
}

it.each(['volatile-lru', 'noeviction'])(
  'leaves a nearly full server its keys and room to write, and says what it skips: %s',
  async (policy) => {
    const server = await startLimited(policy);
    const count = await fill(server, 0.82);

    const shop = await startScanned(server, SESSIONS);

    await fillKeys(server.admin, 100, { value: SESSION });
    expect(await totalOf(server, 'evicted_keys')).toBe(0);
    const copies = (await server.call('HLEN', 'keyspace:{all}')) / 2;
    expect(shop.status().counters.dropped).toBe(count - copies);
    await until(() => shop.gaps().length > 0, PATIENTLY);
    expect(shop.gaps()[0].reason).toBe('overflow');

    // A key that had no room is still read shortly before its deadline.
    const ending = ['session:0:0', `session:${count - 100}:0`];
    for (const key of ending) await server.call('PEXPIRE', key, 1500);
    await shop.received(2);
    expect(valuesOf(shop.events)).toEqual({ [ending[0]]: SESSION, [ending[1]]: SESSION });
  },
);

it("lets no group use up another's room", async () => {
  const server = await startLimited('volatile-lru');
  await fill(server, 0.56);
  const shop = await startScanned(server);
  const sessions = await startScanned(server, SESSIONS);
  expect(sessions.status().counters.dropped).toBeGreaterThan(0);

  await place(shop, ['order:own'], LATER);
  const theirs = orders(100);
  for (const key of theirs) await server.call('SET', key, SESSION, 'EX', 3600);
  await holds(shop, { scheduled: theirs.length + 1 });
  for (const key of [...theirs, 'order:own']) await server.call('PEXPIRE', key, 50);

  await drained(shop);
  expect(keysOf(shop.events.filter(({ value }) => value === SESSION))).toEqual(theirs);
  expect(shop.status().counters.dropped).toBe(0);
  expect(await totalOf(server, 'evicted_keys')).toBe(0);
});

it('counts the events that its memory has no room for, and catches up with them', async () => {
  const server = await RedisServer.start();
  const shop = await startScanned(server, { module: { memoryBudgetBytes: 100_000 } });
  await place(shop, ORDERS, LATER);

  await server.admin.eval(
    `for i = 1, 5000 do redis.call('SET', 'order:burst-' .. i, '', 'EX', 3600) end
     redis.call('DEL', unpack(ARGV))`,
    0,
    ...ORDERS,
  );

  await holds(shop, { scheduled: 5000 });
  await until(() => shop.gaps().length > 0, PATIENTLY);
  expect(shop.gaps()[0].reason).toBe('overflow');
  expect(shop.status().counters.dropped).toBeGreaterThan(0);
  expect(shop.events).toEqual([]);
});

describe('what watching writes', () => {
  let server;
  const written = async (during) => {
    const before = await totalOf(server, 'aof_current_size');
    await during();
    return (await totalOf(server, 'aof_current_size')) - before;
  };

  beforeEach(async () => {
    server = await RedisServer.start({ args: ['--appendonly', 'yes'] });
  });

  it('has no value in it for a new TTL', async () => {
    const shop = await startScanned(server);
    for (const key of ORDERS) await server.call('SET', key, 'x'.repeat(900), 'EX', 3600);
    await holds(shop, { scheduled: ORDERS.length });

    const bytes = await written(async () => {
      for (const key of ORDERS) await server.call('EXPIRE', key, 7200);
      await heardAll(server);
    });

    expect(bytes / ORDERS.length).toBeLessThan(600);
  });

  it('has few copies of a busy key, of which the last arrives', async () => {
    const shop = await startScanned(server);
    const filling = 'x'.repeat(900_000);
    await server.admin.multi().hset('order:1', { filling }).expire('order:1', 3600).exec();
    await holds(shop, { scheduled: 1 });

    const bytes = await written(async () => {
      for (let visit = 0; visit < 300; visit++)
        await server.call('HINCRBY', 'order:1', 'visits', 1);
      await server.call('PEXPIRE', 'order:1', 1200);
      await drained(shop);
    });

    expect(shop.events[0].value.visits).toBe('300');
    expect(bytes / filling.length).toBeLessThan(5);
  });
});

it('makes Redis free one large hash at a time, when several expire together', async () => {
  const server = await RedisServer.start();
  const shop = await startScanned(server);
  const names = ORDERS.slice(0, 4);
  const filling = 'x'.repeat(600_000);
  for (const key of names) await server.admin.multi().hset(key, { filling }).expire(key, 60).exec();
  await holds(shop, { scheduled: names.length });
  await shop.groups.pause('orders');
  const at = Date.now() + 300;
  for (const key of names) await server.call('PEXPIREAT', key, at);
  await holds(shop, { due: names.length });
  await heardAll(server);
  const monitor = await server.client().monitor();
  onCleanup(() => monitor.disconnect());
  const looks = [];
  monitor.on('monitor', (_time, [name, ...keys]) => {
    if (name === 'EXISTS' && names.includes(keys[0])) looks.push(keys.length);
  });

  await shop.groups.resume('orders');
  await drained(shop);

  await until(() => looks.reduce((sum, count) => sum + count, 0) >= names.length);
  expect(new Set(looks)).toEqual(new Set([1]));
  expect(shop.events.map(({ value }) => value.filling)).toEqual(names.map(() => filling));
});

// The count of uses shows the same as the idle time, and needs no waiting.
function startCounting() {
  const config = { 'maxmemory-policy': 'volatile-lfu', 'lfu-log-factor': 0, 'lfu-decay-time': 0 };
  return RedisServer.start({ args: toArgs({ ...config, maxmemory: MAXMEMORY }) });
}

it('counts each call of ExpiringKeys as a use of its key', async () => {
  const server = await startCounting();
  const { keys } = await startScanned(server);
  const uses = () => server.call('OBJECT', 'FREQ', 'order:1');
  await keys.set('order:1', '', LATER);

  for (const call of [
    () => keys.set('order:1', '', LATER),
    () => keys.expire('order:1', LATER),
    () => keys.extend('order:1', 1),
    () => keys.get('order:1'),
  ]) {
    const before = await uses();
    await call();
    expect(await uses()).toBeGreaterThan(before);
  }
});

(serverVersion.atLeast('7.2') ? it : it.skip)('does not count as a use of a key', async () => {
  const server = await startCounting();
  const fields = (count) => Array.from({ length: 2 * count }, (_, n) => n);
  await server.call('SET', 'order:string', SESSION);
  await server.call('HSET', 'order:hash', ...fields(10));
  await server.call('HSET', 'order:large-hash', ...fields(1000));
  const names = ['order:string', 'order:hash', 'order:large-hash'];
  for (const key of names) await server.call('EXPIRE', key, 3600);
  const uses = () => Promise.all(names.map((key) => server.call('OBJECT', 'FREQ', key)));
  const before = await uses();

  await (await startScanned(server)).app.close();
  const shop = await startScanned(server);
  await holds(shop, { scheduled: names.length });
  await shop.keys.set('order:own', '', LATER);
  await shop.keys.get('order:own');
  await server.call('SET', 'order:later', SESSION, 'EX', 3600);
  await server.call('SET', 'unwatched', SESSION, 'EX', 3600);
  await holds(shop, { scheduled: names.length + 2 });

  const unread = await server.call('OBJECT', 'FREQ', 'unwatched');
  expect(await server.call('OBJECT', 'FREQ', 'order:later')).toBe(unread);
  expect(await uses()).toEqual(before);
});
