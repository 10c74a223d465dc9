import type { GroupStats } from '../../core/durable.js';
import { forEachBucket } from './buckets.js';
import type { Ledger } from './ledger.js';
import { STATS } from './scripts.js';

const MAX_BUCKETS_SAMPLED = 64;

/** Counts a group's entries in those buckets. */
export async function countEntries(
  { keys, buckets, registry, topology }: Ledger,
  group: string,
  holders: number[],
  timeoutMs?: number,
): Promise<GroupStats> {
  const beforeMs = registry.beforeMsOf(group);
  const paused = registry.isPaused(group);
  const stats = { scheduled: 0, retrying: 0, due: 0, running: 0, dead: 0, oldestDueMs: 0, paused };
  await forEachBucket(holders, async (bucket) => {
    const sets = (['due', 'leases', 'aside'] as const).map((part) =>
      keys.part(bucket, group, part),
    );
    let now = 0;
    const [scheduled, retrying, due, running, dead, oldest] = await buckets.read(
      bucket,
      (connection) => {
        now = Math.floor(topology.owner(bucket)!.clock.now());
        return STATS.run(connection, sets, [now, now + beforeMs]);
      },
      timeoutMs,
    );
    stats.scheduled += scheduled;
    stats.retrying += retrying;
    stats.due += due;
    stats.running += running;
    stats.dead += dead;
    if (oldest) stats.oldestDueMs = Math.max(stats.oldestDueMs, now + beforeMs - oldest);
  });
  return stats;
}

/** The groups, of any app, that have due work and no worker. It does not wait for a connection. */
export async function findUnattended(ledger: Ledger): Promise<string[]> {
  const { registry } = ledger;
  const unattended = [];
  for (const group of registry.definitions.groups) {
    if (registry.countWorkers(group) > 0 || registry.isPaused(group)) continue;
    if (await hasDueWork(ledger, group)) unattended.push(group);
  }
  return unattended.sort();
}

async function hasDueWork(ledger: Ledger, group: string): Promise<boolean> {
  const { registry, index } = ledger;
  const cutOff = registry.now() + registry.beforeMsOf(group);
  const due = [...(await index.list(group, 0))].filter(([, time]) => time < cutOff);
  // The latest, because the earliest may hold nothing but tombstones.
  const sample = due.sort(([, a], [, b]) => b - a).slice(0, MAX_BUCKETS_SAMPLED);
  const holders = sample.map(([bucket]) => bucket);
  return (await countEntries(ledger, group, holders, 0)).due > 0;
}
