import { setTimeout as sleep } from 'node:timers/promises';
import { drained, LATER, NOW, startShop } from '../durable/shop.js';
import { asUser, warnings } from '../server/helpers.js';
import { caughtUp, RedisSentinelSet, RedisServer, until } from '../support/index.js';
import { PATIENT } from './shop.js';

const CALLS_PER_SECOND = 500;

/** Places orders at a steady rate, and cancels every other one a little later. */
function startLoad({ keys }) {
  const [placed, cancelled, touched] = [new Set(), new Set(), new Set()];
  const codes = new Set();
  const calls = [];
  const track = (call) => calls.push(call.catch(({ code }) => codes.add(code)));
  const startedAt = performance.now();
  let count = 0;
  const timer = setInterval(() => {
    while (calls.length < ((performance.now() - startedAt) * CALLS_PER_SECOND) / 1000) {
      const [key, old] = [`order:${count++}`, `order:${count - 50}`];
      track(keys.set(key, key, LATER).then(() => placed.add(key)));
      if (count < 50 || count % 2) continue;
      touched.add(old);
      track(keys.cancel(old).then((isStopped) => isStopped && cancelled.add(old)));
    }
  }, 2).unref();
  return {
    /** Waits until that many more orders are placed. */
    async places(more) {
      const wanted = placed.size + more;
      await until(() => placed.size >= wanted, PATIENT);
    },
    async stop() {
      clearInterval(timer);
      await Promise.all(calls);
      const all = Array.from({ length: count }, (_, n) => `order:${n}`);
      const owed = [...placed].filter((key) => !touched.has(key));
      return { all, owed, cancelled: [...cancelled], codes: [...codes] };
    },
  };
}

async function dieAheadOfReplica(set) {
  const [primary, replica] = set.nodes;
  replica.pause();
  await primary.call('CLIENT', 'KILL', 'TYPE', 'replica');
  // The length of the lag; nothing is waited for.
  await sleep(1000);
  await primary.kill();
  replica.resume();
  await set.switchedFrom(primary);
}

test.each([
  ['SENTINEL FAILOVER', { downAfterMs: 30_000 }, (set) => set.failover()],
  [
    'SENTINEL FAILOVER with two replicas',
    { downAfterMs: 30_000, replicas: 2 },
    (set) => set.failover(),
  ],
  ['the death of a primary whose replica lags', { downAfterMs: 2000 }, dieAheadOfReplica],
])('every answer holds through %s', async (_, options, fault) => {
  const set = await RedisSentinelSet.start(options);
  const shop = await startShop(set, { module: { connection: set.connection } });
  const load = startLoad(shop);
  await load.places(100);

  await fault(set);

  await load.places(100);
  const { all, owed, cancelled, codes } = await load.stop();
  await until(() => shop.gaps().length > 0 && shop.status().state === 'up', PATIENT);
  await Promise.all(all.map((key) => shop.keys.expire(key, NOW)));
  await drained(shop);
  const fired = new Set(shop.events.map(({ key }) => key));
  expect(owed.filter((key) => !fired.has(key))).toEqual([]);
  expect(cancelled.filter((key) => fired.has(key))).toEqual([]);
  expect(cancelled).not.toEqual([]);
  expect(codes.filter((code) => code !== 'OUTCOME_UNKNOWN' && code !== 'UNAVAILABLE')).toEqual([]);
});

describe('a replica that stops answering', () => {
  let primary, replica;

  beforeEach(async () => {
    primary = await RedisServer.start({ args: ['--appendonly', 'yes'] });
    replica = await RedisServer.start({ args: ['--replicaof', primary.host, `${primary.port}`] });
    await caughtUp(replica, primary);
    await until(async () => (await primary.call('INFO', 'replication')).includes('state=online'));
  });

  test('holds calls for a few seconds, and then they go on with one warning', async () => {
    const shop = await startShop(primary);
    await shop.keys.set('order:1', '', LATER);
    expect(await replica.call('EXISTS', 'order:1')).toBe(1);
    replica.pause();

    const first = shop.keys.set('order:2', '', LATER);
    await until(() => primary.call('EXISTS', 'order:2'));
    await Promise.all([first, shop.keys.set('order:3', '', LATER)]);

    expect(warnings(shop)).toEqual([expect.stringContaining('writes go on without it')]);
    await shop.keys.set('order:4', '', LATER);
    expect(warnings(shop)).toHaveLength(1);
    expect(await primary.call('KEYS', 'order:*')).toHaveLength(4);
  });

  test.each([
    ['waitForReplicas is false', async () => ({ waitForReplicas: false }), []],
    [
      'WAIT is refused',
      async () => ({ connection: await asUser(primary, '~* &* +@all -wait') }),
      [expect.stringContaining('WAIT is refused')],
    ],
  ])('holds up nothing where %s', async (_, options, expected) => {
    const shop = await startShop(primary, { module: await options() });
    replica.pause();

    for (const key of ['order:1', 'order:2']) await shop.keys.set(key, '', LATER);

    expect(warnings(shop)).toEqual(expected);
  });
});
