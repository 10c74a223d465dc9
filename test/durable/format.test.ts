// Released ledgers look like this. If a change breaks this test, it needs a new format number.
import slotOf from 'cluster-key-slot';
import { shell } from '../cli/shell.js';
import {
  RedisCluster,
  RedisSentinelSet,
  RedisServer,
  TcpProxy,
  totalOf,
  until,
} from '../support/index.js';
import { Instance } from '../support/instance.js';
import { FAR, idAt, loadLedger, PAST, SITES, VALUES, writePending } from './format-1/ledgers.js';
import {
  allowEviction,
  contentOf,
  drained,
  fail,
  holds,
  NOW,
  PATIENTLY,
  snapshot,
  startProducer,
  startShop,
} from './shop.js';

const REGISTRY = 'keyspace:{groups}';
const [OLD_DUE, OLD_RECORDS] = ['due', 'records'].map((part) => `keyspace:{all}:orders:${part}`);
const ERROR = 'The database is away: ü';

const byKey = (items) => Object.fromEntries(items.map((item) => [item.key, item]));
const order = (index) => `order:${index}`;
const later = (index) => ({
  key: order(index),
  value: contentOf(order(index)),
  deadline: FAR + index,
});

function migrated(client) {
  return until(async () => {
    const [format, migration] = await client.hmget(REGISTRY, 'format', 'migration');
    return format === '2' && migration === null;
  }, PATIENTLY);
}

/** Keeps the migration from reaching any pending entry by itself, and from ending. */
async function holdUp(server) {
  const blocker = 'keyspace:{all}:orders:dead';
  const due = `${OLD_DUE}:away`;
  await server.admin.hset(REGISTRY, { format: 2, migration: '- 0 0' });
  await server.admin.multi().rename(OLD_DUE, due).set(blocker, 'not a sorted set').exec();
  return () => server.admin.multi().rename(due, OLD_DUE).del(blocker).exec();
}

describe('a ledger that release 0.1.0 has written', () => {
  it.each([
    ['a standalone server', 'standalone', RedisServer],
    ['Sentinel', 'standalone', RedisSentinelSet],
    ['a Cluster, with prefixes', 'cluster', RedisCluster],
    ['a Cluster, in one slot', 'cluster-one-slot', RedisCluster],
  ])('opens whole on %s', async (_, site, Servers) => {
    const { isCluster, keyPrefix, prefix } = SITES[site];
    const servers = await Servers.start();
    const client = servers.client();
    const primaries = isCluster ? servers.nodes : [servers.nodes?.[0] ?? servers];
    const { stats, ids } = await loadLedger(client, site);
    const connection = isCluster ? { cluster: servers.seeds, keyPrefix } : servers.connection;
    const module = { connection, prefix, writeTimeoutMs: 30_000 };

    // This app has no group of its own.
    const { groups, keys } = await startProducer(servers, module);
    expect(await groups.stats('orders')).toMatchObject({ ...stats.orders, retrying: 1 });
    expect(await groups.stats('mails')).toMatchObject(stats.mails);
    const pending = { state: 'scheduled', attempts: 0, expiresAt: new Date(FAR) };
    const past = { expiresAt: new Date(PAST) };
    const expected = {
      ...Object.fromEntries(Object.keys(ids).map((key) => [key, pending])),
      'order:due': { ...past, state: 'due', attempts: 0 },
      'order:overdue': { state: 'due', attempts: 0 },
      'order:retrying': { ...past, state: 'retrying', attempts: 1 },
      'order:running': { ...past, state: 'running', attempts: 1 },
      'order:dead': { ...past, state: 'dead', attempts: 1, error: ERROR },
      'gone:1': { ...past, state: 'dead', attempts: 0, error: expect.stringMatching(/pattern/) },
    };
    for (const [key, id] of Object.entries(ids)) {
      expect((await groups.entries('orders', { key })).items).toMatchObject([
        { id, ...expected[key] },
      ]);
    }
    const names = (await Promise.all(primaries.map(({ admin }) => admin.keys('*')))).flat();
    expect(names.filter((name) => /\}:(orders|mails):(?!index)/.test(name))).toEqual([]);

    // Keys that are gone show the ledger's copy of their value.
    const waiting = Object.keys(ids).filter((key) => expected[key] === pending);
    await Promise.all(primaries.map(allowEviction));
    for (const key of waiting) await client.del(keyPrefix + key);
    for (const key of waiting) expect(await keys.expire(key, NOW)).toBe(true);
    // The running entry's lease ends.
    const leases = names.find((name) => name.endsWith('/orders/leases'));
    await client.zadd(leases, 0, (await client.zrange(leases, 0, 0))[0]);
    for (const name of names)
      if (name.endsWith('/orders/index')) await client.zadd(name, 'XX', 0, slotOf(leases));
    const shop = await startShop(servers, { module, pattern: ['order:<id>', 'gone:<id>'] });
    expect(await groups.retry('orders')).toBe(1);
    expect(await groups.replay('orders', ids['order:dead'])).toBe(1);
    await drained(shop);

    expect(shop.events).toHaveLength(Object.keys(ids).length);
    const calls = byKey(shop.events);
    for (const [key, id] of Object.entries(ids)) {
      const attempt = key === 'order:retrying' || key === 'order:running' ? 2 : 1;
      expect(calls[key]).toMatchObject({ attempt, ...(!waiting.includes(key) && { id }) });
      if (key !== 'order:bytes') expect(calls[key].value).toEqual(VALUES[key]);
    }
    expect(calls['order:bytes'].valueBuffer).toEqual([
      [Buffer.from([0xff, 0]), Buffer.from([0xfe, 0x7f, 0x22])],
    ]);
    await keys.cancel('mail:1');
    expect(await groups.stats('mails')).toMatchObject({ scheduled: 0, due: 1 });
  });

  it('is left as it is by the command, and by an app that does not use it', async () => {
    const server = await RedisServer.start();
    await loadLedger(server.admin, 'standalone');
    const before = await snapshot(server);
    const app = await startProducer(server);

    for (const args of [
      ['status'],
      ['entries', 'orders'],
      ['show', 'order:due'],
      ['pause', 'orders'],
      ['cancel', 'order:due'],
      ['extend', 'order:due', '1h'],
      ['fire', 'order:due'],
      ['remove', 'orders', '--yes'],
    ]) {
      const { code, stderr } = await shell([...args, '--url', server.url]);
      expect([code, stderr]).toEqual([1, expect.stringContaining('still in format 1')]);
    }
    expect(app.status().state).toBe('up');
    expect(await snapshot(server)).toEqual(before);

    await holdUp(server);
    const halfway = await snapshot(server);
    for (const args of [['status'], ['fire', 'order:due']]) {
      const { stderr } = await shell([...args, '--url', server.url]);
      expect(stderr).toContain('being migrated from format 1');
    }
    expect(await snapshot(server)).toEqual(halfway);
  });
});

describe('the migration', () => {
  it('keeps the history of entries that share a lease or have lost one', async () => {
    const server = await RedisServer.start();
    await writePending(server.admin, 0, later);
    const past = '\x42\x78\xbc\xfe\x56\x80\0\0';
    const lease =
      `\0\0\0\x25\0\0\0\x01\0\0\0\0\x07\0\0order:5${past}\0${idAt(5)}sleased` +
      `\0\0\0\x1e\0\0\0\x03\x01\0\0\0\x07\0\0order:6${past}\0${idAt(6)}`;
    await server.call(
      'HSET',
      OLD_RECORDS,
      'keyspace:{all}:lease:token',
      Buffer.from(lease, 'latin1'),
    );
    await server.call('ZADD', 'keyspace:{all}:orders:leases', PAST, 'token');
    const shop = await startShop(server);
    await drained(shop);

    expect(shop.events).toHaveLength(2);
    expect(byKey(shop.events)).toMatchObject({
      'order:5': { id: idAt(5), value: 'leased', attempt: 2, expiredAt: new Date(PAST) },
      'order:6': { id: idAt(6), value: undefined, attempt: 4 },
    });
  });

  it('gives the right answer for keys that it has not reached', async () => {
    const server = await RedisServer.start();
    await writePending(server.admin, 9, later);
    const resume = await holdUp(server);
    // These three are as if evicted, so that only their entries can tell of them.
    await allowEviction(server);
    await server.call('DEL', order(0), order(1), order(2));
    const { keys } = await startProducer(server);

    expect(await keys.get(order(0))).toMatchObject({
      value: contentOf(order(0)),
      expiresAt: new Date(FAR),
    });
    expect(await keys.setIfAbsent(order(1), 'other', NOW)).toBe(false);
    expect(await keys.extend(order(2), 5)).toEqual(new Date(FAR + 7));
    expect(await keys.cancel(order(3))).toBe(true);
    await keys.set(order(4), contentOf(order(4)), NOW);
    expect(await keys.expire(order(5), NOW)).toBe(true);
    expect(await keys.cancel(order(0))).toBe(true);
    expect(await keys.cancel(order(1))).toBe(true);

    await server.call('CONFIG', 'SET', 'maxmemory', 0);
    // One key is deleted while nobody listens, and one while the worker does.
    await server.call('DEL', order(6));
    const shop = await startShop(server);
    await server.call('DEL', order(7));
    await server.call('PEXPIRE', order(8), 100);
    await shop.received(3);
    expect(await server.call('HKEYS', OLD_RECORDS)).toEqual([order(6)]);
    await resume();
    await until(() => !shop.status().scanning);
    await holds(shop, { scheduled: 1 });

    expect(
      shop.events.map(({ key, value }) => [key, value]).sort(([a], [b]) => a.localeCompare(b)),
    ).toEqual([4, 5, 8].map((index) => [order(index), contentOf(order(index))]));
  });

  it('makes the scripts of the old release fail before they write', async () => {
    const server = await RedisServer.start();
    await writePending(server.admin, 1, later);
    await holdUp(server);
    await (await startProducer(server)).keys.set('order:new', 'a', NOW);

    // Each of them begins so.
    await expect(server.call('HGET', 'keyspace:{all}:size', '*')).rejects.toThrow('WRONGTYPE');
    expect(await server.call('PTTL', 'keyspace:{all}:size')).toBeGreaterThan(0);
  });

  it('is finished by two instances at once, after the one that began it was killed', async () => {
    const [count, dueCount] = [20_000, 200];
    const server = await RedisServer.start();
    const entryAt = (index) => ({
      ...later(index),
      ...(index < dueCount && { deadline: PAST + index }),
    });
    await writePending(server.admin, count, entryAt, { watch: false });
    // Through this process, so that the migration cannot run to its end between two looks.
    const options = { connection: (await TcpProxy.start(server)).url, durable: { watch: false } };
    const first = new Instance({ ...options, module: { workers: false } });
    await until(async () => (await server.call('ZCARD', OLD_DUE)) < count, {
      ...PATIENTLY,
      intervalMs: 1,
    });
    await first.kill();
    expect(await server.call('ZCARD', OLD_DUE)).toBeGreaterThan(0);

    const shops = await Promise.all([0, 1].map(() => startShop(server, { watch: false })));
    await migrated(server.admin);
    await holds(shops[0], { scheduled: count - dueCount });
    const calls = shops.flatMap(({ events }) => events);
    const rows = calls.map(({ id, key, value }) => `${id} ${key} ${value}`);
    expect(rows.sort()).toEqual(
      Array.from(
        { length: dueCount },
        (_, index) => `${idAt(index)} ${order(index)} ${contentOf(order(index))}`,
      ),
    );
    expect(await server.call('EXISTS', OLD_DUE, OLD_RECORDS)).toBe(0);
  });

  it('is begun by two instances at once', async () => {
    const server = await RedisServer.start();
    // Copies of large values are counted, so one that was stored twice would stay behind.
    const value = 'large '.repeat(50);
    await writePending(server.admin, 1000, (index) => ({
      key: order(index),
      value,
      deadline: PAST,
    }));
    const shops = await Promise.all([0, 1].map(() => startShop(server)));
    await drained(shops[0]);

    const ids = shops.flatMap(({ events }) => events.map(({ id }) => id));
    expect(ids).toHaveLength(1000);
    expect(new Set(ids)).toEqual(new Set(ids.map((_, index) => idAt(index))));
    expect(await server.call('EXISTS', 'keyspace:{all}', 'keyspace:{all}/orders/records')).toBe(0);
  });

  it('does not begin on a server that it could fill, and says how much room it needs', async () => {
    const [count, dueCount] = [10_000, 300];
    const server = await RedisServer.start();
    const value = 'v'.repeat(200);
    const entryAt = (index) => ({
      key: order(index),
      value,
      deadline: index < dueCount ? PAST : FAR,
    });
    await writePending(server.admin, count, entryAt, { watch: false });
    await server.call('SETRANGE', 'filler', 20_000_000, 'x');
    const maxmemory = (await totalOf(server, 'used_memory')) + 1_500_000;
    await server.call('CONFIG', 'SET', 'maxmemory', maxmemory);
    const module = { ledgerBudgetBytes: 1e9 };

    await expect(startShop(server, { watch: false, module })).rejects.toThrow(
      /needs \d+ bytes of free memory.*Raise maxmemory/,
    );
    expect(await server.call('HGET', REGISTRY, 'format')).toBe('1');

    await server.call('DEL', 'filler');
    const shop = await startShop(server, { watch: false, module });
    await shop.received(dueCount);
    await holds(shop, { scheduled: count - dueCount });
    expect(shop.status().state).toBe('up');
  });
});

describe('format 2', () => {
  it('is what gets written', async () => {
    const server = await RedisServer.start();
    const shop = await startShop(server, { body: fail, attempts: 1 });
    const read = async (field) =>
      (await server.admin.hgetBuffer('keyspace:{all}/orders/records', field)).toString('latin1');

    await shop.keys.set('order:2', 'tea', { at: new Date(FAR) });
    await shop.keys.set('order:7', 'dead', { at: new Date(PAST) });
    await holds(shop, { scheduled: 1, dead: 1 });

    const [{ id }] = shop.events;
    const record = await read('order:2');
    expect(id).toMatch(/^[\da-z]{9}000[\da-z]{6}001$/);
    expect([record.slice(0, 9), record.slice(30)]).toEqual([
      '\x42\x8d\x1a\x94\xa2\0\0\0\0',
      '\x04stea',
    ]);
    expect(await read(`keyspace:{all}${id}`)).toBe(
      '\0\0\0\x01\0\0\0\x01\0\0\0\0\x07order:7\0\x14The database is away' +
        `\x42\x78\xbc\xfe\x56\x80\0\0\x02${id}\x05sdead`,
    );
    const registry = await server.admin.hgetall(REGISTRY);
    expect(registry.format).toBe('2');
    expect(Object.keys(JSON.parse(registry['group:orders']))).toEqual([
      '{"patterns":["order:<id>"],"value":true,"watch":true}',
    ]);
  });

  it('is the last that this release touches', async () => {
    const server = await RedisServer.start();
    await server.admin.hset(REGISTRY, { format: 3, epoch: 'later', revision: 'later' });
    const before = await snapshot(server);

    await expect(startShop(server)).rejects.toThrow('has format 3');
    const { keys } = await startProducer(server);
    await expect(keys.set('order:1', 'a', NOW)).rejects.toThrow('has format 3');
    expect(await snapshot(server)).toEqual(before);
  });
});
