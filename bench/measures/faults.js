// What a durable group does to Redis, and delivers, when room runs out or something stands still.
import { setTimeout as sleep } from 'node:timers/promises';
import { fillKeys, RedisCluster, until } from '../../test/support/index.js';
import { Instance } from '../../test/support/instance.js';
import { Contender } from '../contender.js';
import { medians, percentile, print } from '../figures.js';
import { HOUR_MS } from '../orders.js';
import { infoField } from '../server.js';
import { scaled } from '../settings.js';

const MAXMEMORY = 100 * 2 ** 20;
const SESSION = 'x'.repeat(1900);
const ORDERS = Array.from({ length: 200 }, (_, n) => `order:new-${n}`);
const PATIENT = { timeoutMs: 120_000, intervalMs: 100 };

const limit = (server, policy) =>
  server.call('CONFIG', 'SET', 'maxmemory', MAXMEMORY, 'maxmemory-policy', policy);
const percentFull = async (server) =>
  (100 * (await infoField(server, 'memory', 'used_memory'))) / MAXMEMORY;
const droppedBy = async (app) => (await app.status()).counters.dropped;

async function startScanned(options) {
  const instance = await Instance.start(options);
  await until(async () => !(await instance.status()).scanning, PATIENT);
  return instance;
}

/** Other keys fill what the sessions leave of `percent`. */
const sessionsTrial = (policy, sessions, percent) => async (server) => {
  await limit(server, policy);
  await fillKeys(server.admin, sessions, { prefix: 'session:', value: SESSION });
  for (let n = 0; (await percentFull(server)) < percent; n++) {
    await fillKeys(server.admin, 100, { prefix: `cache:${n}:`, value: SESSION });
  }
  const before = await percentFull(server);
  const connection = server.url;
  const shop = await startScanned({ connection });
  const watcher = await startScanned({ connection, pattern: 'session:*', durable: { group: 's' } });
  await shop.keys('set', 'order:own', SESSION, { ttlMs: 2000 });
  for (const key of ORDERS) await server.call('SET', key, SESSION, 'PX', 2000);
  const after = await percentFull(server);
  await sleep(3000);
  return {
    '% full before': before,
    '% full after': after,
    evicted: await infoField(server, 'stats', 'evicted_keys'),
    'sessions skipped': await droppedBy(watcher),
    'orders skipped': await droppedBy(shop),
    'of 201 orders came': shop.done().filter(({ value }) => value === SESSION).length,
  };
};

export async function fullServer() {
  const rows = await medians({
    '40,000, volatile-lru': sessionsTrial('volatile-lru', 40_000, 82),
    '40,000, noeviction': sessionsTrial('noeviction', 40_000, 82),
    '14,000, volatile-lru': sessionsTrial('volatile-lru', 14_000, 56),
  });
  print('A group on sessions of 1.9 KB beside one on orders, with maxmemory 100mb', rows);
}

const paidTrial = (policy, pending) => async (server) => {
  if (policy) await limit(server, policy);
  await fillKeys(server.admin, pending, { prefix: 'order:' });
  const before = await startScanned({ connection: server.url });
  const at = Date.now() + 9000;
  await Promise.all(ORDERS.map((key) => before.keys('set', key, '', { at })));
  await before.stop();
  await sleep(at - 8000 - Date.now());
  await server.call('DEL', ...ORDERS);
  const after = await Instance.start({ connection: server.url });
  await sleep(at + 2000 - Date.now());
  return { fired: after.calls().length };
};

export async function paidUnheard() {
  const rows = await medians({
    'volatile-lru': paidTrial('volatile-lru', 0),
    [`${scaled(200_000)} pending`]: paidTrial(undefined, scaled(200_000)),
  });
  print('200 orders are deleted during a restart, 8 s before their deadline', rows);
}

const floodTrial = (count, frozenMs) => async (server) => {
  const contender = await Contender.start('module', server, { mode: 'durable' });
  await contender.scanned();
  if (frozenMs) process.kill(contender.pid, 'SIGSTOP');
  await fillKeys(server.admin, count, { prefix: 'order:', value: '{}', ttlMs: 3000 });
  await sleep(frozenMs);
  if (frozenMs) process.kill(contender.pid, 'SIGCONT');
  let [last, now] = ['', 'none'];
  const read = async () => ({
    delivered: await contender.call('count'),
    ...(await contender.call('status')).counters,
  });
  while (now !== last) {
    await sleep(12_000);
    [last, now] = [now, JSON.stringify(await read())];
  }
  const { delivered, dropped, gaps } = await read();
  return {
    'delivered %': (100 * delivered) / count,
    'dropped %': (100 * dropped) / count,
    'gaps after boot': gaps - 1,
  };
};

export async function flood() {
  const [many, few] = [scaled(1_400_000), scaled(20_000)];
  const trials = {
    [`${many} keys`]: floodTrial(many, 0),
    [`${few} keys, frozen for 45 s`]: floodTrial(few, 45_000),
  };
  print('Another client writes keys with a TTL of 3 s in one burst', await medians(trials));
}

const frozenTrial = (holdsRegistry) => async (cluster) => {
  const app = await startScanned({ seeds: cluster.seeds });
  const ownerOf = async (key) => cluster.ownerOf(await cluster.slotOf(key));
  const keeper = await ownerOf('{groups}');
  const frozen = cluster.nodes.find((node) => (node === keeper) === holdsRegistry);
  const keys = Array.from({ length: 1000 }, (_, n) => `order:${n}`);
  const owners = await Promise.all(keys.map(ownerOf));
  const [spare, ...healthy] = keys.filter((_, n) => owners[n] !== frozen);
  const firstAt = Date.now() + 2000;
  await Promise.all(keys.map((key, n) => app.keys('set', key, '', { at: firstAt + 10 * n })));
  await sleep(firstAt + 500 - Date.now());

  frozen.pause();
  const writes = [];
  for (let n = 0; n < 100; n++) {
    const startedAt = performance.now();
    await app.keys('set', spare, '', { ttlMs: HOUR_MS });
    writes.push(performance.now() - startedAt);
    await sleep(100);
  }
  const calls = () => app.calls().filter(({ key }) => healthy.includes(key));
  await until(() => calls().length === healthy.length, PATIENT).finally(() => frozen.resume());
  const lateness = calls().map(({ startedAt, expiredAt }) => startedAt - expiredAt);
  return {
    'p50 ms late': percentile(lateness, 0.5),
    'most ms late': percentile(lateness, 1),
    'longest set() ms': percentile(writes, 1),
  };
};

export async function frozenPrimary() {
  const trials = { 'with the registry': frozenTrial(true), 'without it': frozenTrial(false) };
  const start = () => RedisCluster.start({ nodeTimeoutMs: 60_000 });
  print(
    'The other primaries of a Cluster, while one is frozen for 10 s',
    await medians(trials, { start }),
  );
}
