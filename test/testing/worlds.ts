import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { startApp } from '../support/app.js';
import { RedisCluster, RedisSentinelSet, RedisServer, until } from '../support/index.js';
import { readLedger } from '../support/ledger.js';
import { startTester } from './tester-app.js';

/** The state of a record whose key is taken to exist. */
const ALIVE = 0;

const withEmitter = () => ({ imports: [EventEmitterModule.forRoot()] });

const STARTS = {
  async standalone() {
    const server = await RedisServer.start();
    return { connection: server.url, client: server.client(), primaries: [server] };
  },
  async Sentinel() {
    const set = await RedisSentinelSet.start({ downAfterMs: 60_000 });
    return { connection: set.connection, client: set.client(), primaries: [set.nodes[0]] };
  },
  async Cluster() {
    const cluster = await RedisCluster.start({ nodeTimeoutMs: 60_000 });
    const connection = { cluster: cluster.seeds };
    return { connection, client: cluster.client(), primaries: cluster.nodes };
  },
};

/** Servers that the tests of one `describe` share, emptied before each. `client` is another app's. */
export function useServers(topology: keyof typeof STARTS) {
  const site = {
    async now() {
      const [seconds, micros] = await site.primaries[0].call('TIME');
      return seconds * 1000 + Math.floor(micros / 1000);
    },
  };
  beforeAll(async () => Object.assign(site, await STARTS[topology]()));
  // A server that has ever evicted a key leaves a group in doubt about those that are missing.
  const reset = (primary) => primary.admin.pipeline([['flushall'], ['config', 'resetstat']]).exec();
  beforeEach(() => Promise.all(site.primaries.map(reset)));
  return site;
}

/** An app on real servers, with the means to cause what `KeyspaceTester` pretends. */
export async function onRedis(site, providers, options = {}) {
  const { connection, client, primaries } = site;
  const started = await startApp({ connection, ...options }, providers, withEmitter());
  const errors = [];
  started.app.get(EventEmitter2).on('keyspace-notifications.error', (e) => errors.push(e));
  return {
    ...started,
    errors: () => errors,
    async expire(key, value?) {
      if (typeof value === 'object') await client.hset(key, value);
      else await client.set(key, value ?? '');
      if (value !== undefined) {
        // A group knows the value only if it could read the key before the end.
        await client.expire(key, 3600);
        await until(async () => (await started.groups.stats('orders')).scheduled === 1);
      }
      await client.pexpire(key, 20);
      await until(async () => !(await client.exists(key)));
    },
    async evict(key) {
      await evict(site, key);
      await until(() => isEvictionRecorded(primaries, key));
    },
    hset: (key, db) => primaries[0].client({ db }).hset(key, 'field', 'value'),
    now: () => site.now(),
    async pass(ms) {
      const end = (await site.now()) + ms;
      await until(async () => (await site.now()) > end);
    },
    reach: (condition) => until(condition),
  };
}

/** Has Redis evict that key and, with it, any other on its primary that has a TTL. */
export async function evict({ client, primaries }, key) {
  for (const primary of primaries) {
    if (!(await primary.call('EXISTS', key).catch(() => 0))) continue;
    await primary.call('CONFIG', 'SET', 'maxmemory-policy', 'volatile-ttl');
    // In one go, so that hardly any other command meets the limit.
    const limit = (bytes) => ['config', 'set', 'maxmemory', bytes];
    await primary.admin.pipeline([limit(1), ['ping'], limit(0)]).exec();
    await primary.call('CONFIG', 'SET', 'maxmemory-policy', 'noeviction');
  }
  expect(await client.exists(key)).toBe(0);
}

/** Until then, a call on the key cannot tell its eviction from a deletion. */
async function isEvictionRecorded(primaries, key) {
  const shares = (await readLedger({ primaries: () => primaries })).flatMap(
    (bucket) => bucket.shares,
  );
  const entries = shares.flatMap((share) => share.entries);
  return !entries.some((entry) => entry.member === key && entry.state === ALIVE);
}

/** The same in memory, where nothing is polled for: once settled, it must be so. */
export async function inMemory(providers, options = {}) {
  const { keyspace, ...started } = await startTester(providers, options, withEmitter());
  return {
    ...started,
    errors: () => keyspace.errors,
    expire: (key, value?) => keyspace.expire(key, { value }),
    evict: (key) => keyspace.emit('evicted', key),
    hset: (key, db) => keyspace.emit('hset', key, { db }),
    now: async () => keyspace.now().getTime(),
    pass: (ms) => keyspace.advance(ms),
    reach: async (condition) => {
      await keyspace.settled();
      expect(await condition()).toBe(true);
    },
  };
}

/** Runs the same tests on each store. `start` boots an app with those providers and options. */
export function describeWorlds(worlds: ('memory' | keyof typeof STARTS)[], tests: (start) => void) {
  describe.each(worlds)('%s', (world) => {
    const site = world === 'memory' ? undefined : useServers(world);
    tests((providers, options) =>
      site ? onRedis(site, providers, options) : inMemory(providers, options),
    );
  });
}
