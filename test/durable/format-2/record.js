// Has the release write the ledgers in this folder, and notes what it says of them.
// Usage: node test/durable/format-2/record.js && npm run format
import { buildRelease } from '../../../scripts/release.js';
import { until } from '../../support/index.js';
import { primariesOf } from '../../support/keys.js';
import { readLedger } from '../../support/ledger.js';
import { openRelease } from '../recorder.js';
import { FAR, PAST } from '../recordings.js';
import { ERROR, GROUPS, HOUR_MS, RECORD_STATES, SITES, valueOf } from './ledgers.js';

const { release, provider, withApp, record } = openRelease(buildRelease());

const [past, far] = [{ at: new Date(PAST) }, { at: new Date(FAR) }];
const fail = () => Promise.reject(new Error(ERROR));
const hang = () => new Promise(() => {});

function worker(group, settings, body) {
  const { pattern, ...durable } = { ...GROUPS[group], backoffMs: HOUR_MS, ...settings };
  return provider(pattern, { group, ...durable }, body);
}

async function set(keys, names, deadline) {
  for (const key of names) await keys.set(key, valueOf(key), deadline);
}

/** Evicts every key that has a TTL. */
async function evict(servers) {
  for (const node of await primariesOf(servers)) {
    await node.call('CONFIG', 'SET', 'maxmemory-policy', 'volatile-random', 'maxmemory', 1);
    await until(async () => !/expires=[1-9]/.test(await node.call('INFO', 'keyspace')));
    await node.call('CONFIG', 'SET', 'maxmemory', 0);
  }
}

async function write(module, client, { servers, keyPrefix }) {
  // Calls that hang are left behind with their leases.
  const options = { ...module, shutdownTimeoutMs: 100 };
  const reachesItsState = (key) =>
    until(async () =>
      (await readLedger(servers, keyPrefix + module.prefix))
        .flatMap(({ shares }) => shares.flatMap(({ entries }) => entries))
        .some((entry) => entry.key === keyPrefix + key && entry.state === RECORD_STATES[key]),
    );

  const first = worker('orders', { pattern: ['order:<id>', 'gone:<id>'], attempts: 1 }, fail);
  await withApp(options, [first, worker('mails', {}, fail)], async (keys, holds) => {
    await set(keys, ['order:dead'], past);
    await set(keys, ['order:evicted'], far);
    await evict(servers);
    await reachesItsState('order:evicted');
    await holds({ dead: 1 });
  });

  // Nobody hears of this eviction, nor of this expiry.
  await withApp(options, [], async (keys, holds) => {
    await set(keys, ['order:missing'], far);
    await evict(servers);
    await set(keys, ['gone:1'], far);
    await set(keys, ['order:doubted'], { ttlMs: 200 });
    await holds({ due: 1 });
  });

  const postpone = () => Promise.reject(new release.RetryLater(HOUR_MS));
  const bodies = { 'order:running': hang, 'order:postponed': postpone };
  const second = worker('orders', { leaseMs: 600_000 }, ({ key }) => (bodies[key] ?? fail)());
  const warnings = worker('warnings', {}, ({ key }) => key === 'trial:retrying' && fail());
  await withApp(options, [second, warnings], async (keys, holds) => {
    await reachesItsState('order:missing');
    await keys.expire('gone:1', past);
    await set(keys, ['order:retrying', 'order:postponed', 'order:running'], past);
    await set(keys, ['trial:reminded', 'trial:retrying'], { ttlMs: 10 * HOUR_MS });
    await set(keys, ['trial:later'], far);
    await holds({ scheduled: 5, retrying: 3, due: 0, running: 1, dead: 2 });
    await holds({ scheduled: 2, retrying: 1, due: 0, running: 0 }, 'warnings');
  });

  for (const [key, running] of Object.entries({ 'order:lost-twice': 2, 'order:lost': 3 })) {
    await withApp(options, [worker('orders', { leaseMs: 500 }, hang)], async (keys, holds) => {
      await set(keys, [key], past);
      await holds({ due: 0, running });
    });
    await withApp(options, [], (_, holds) => holds({ running: 1 }));
  }

  return withApp(options, [], async (keys, holds, groups) => {
    await groups.pause('mails');
    await keys.set('order:displaced', 'the first', past);
    await set(keys, ['order:scheduled', 'order:é', 'order:large', 'order:displaced'], far);
    for (const key of ['order:hash', 'order:large-hash']) {
      await client.hset(key, valueOf(key));
      await keys.expire(key, far);
    }
    await set(keys, ['order:due', 'mail:1'], past);
    await set(keys, ['order:overdue'], { ttlMs: 200 });
    await holds({ due: 5 });
    return describe(groups);
  });
}

async function describe(groups) {
  const [stats, entries] = [{}, []];
  for (const group of Object.keys(GROUPS)) {
    const { oldestDueMs: _, ...counts } = await groups.stats(group);
    stats[group] = counts;
    for (const { key, state, id, expiresAt } of (await groups.entries(group)).items) {
      entries.push({ group, key, state, id, deadline: expiresAt.getTime() });
    }
  }
  return { stats, entries };
}

await record(SITES, import.meta.url, write);
