import { chunksOf } from '../../core/batcher.js';
import { type Bytes, toArgument } from '../../core/bytes.js';
import { groupInUse } from '../group-errors.js';
import { HOLD_MS, type Selection, type SteerAction } from '../store.js';
import { runScript } from './bucket-scripts.js';
import { forEachBucket } from './buckets.js';
import { type Part, PARTS } from './keys.js';
import type { Ledger } from './ledger.js';
import { membersOf, type Range } from './ranges.js';
import { bucketOfId, DEAD } from './records.js';
import { DROP, STEER } from './scripts.js';

const BATCH_SIZE = 128;
const PAGE_SIZE = 1000;
/** Later than any retry, yet exact in Lua. */
const LATEST = 9e15;

export function scoresOf({ states }: Selection): Omit<Range, 'part'> {
  return {
    min: states.includes('dead') ? DEAD.min : 0,
    max: states.includes('retrying') ? LATEST : DEAD.max,
  };
}

/** Runs or discards the entries that have such scores in `aside`: one by its id, or all. */
export async function steer(
  ledger: Ledger,
  group: string,
  action: SteerAction,
  { min, max, id, key, progress }: Omit<Range, 'part'> & Omit<Selection, 'states'>,
): Promise<number> {
  const { keys, buckets, registry, index } = ledger;
  let total = 0;
  const run = async (bucket: number, members: Bytes[]) => {
    const args = [registry.beforeMsOf(group), action, min, max, id ?? ''];
    const call = { bucket, groups: [group], keys: members.map(toArgument), args };
    const results = await runScript(ledger, STEER, { ...call, send: buckets.write });
    total += results.filter(Boolean).length;
    progress?.(total);
  };
  const steerAll = async (bucket: number) => {
    // All are read before any is run, so that one which fails again at once is not met twice.
    const members: Bytes[] = [];
    const pages = membersOf(ledger, group, bucket, { part: 'aside', min, max }, PAGE_SIZE);
    for await (const page of pages) members.push(...page);
    for (const batch of chunksOf(members, BATCH_SIZE)) await run(bucket, batch);
  };
  const steerOne = async (bucket: number) => {
    await run(bucket, [keys.base(bucket) + id]);
    if (total > 0 || action !== 'discard') return;
    // Nothing leads from an id to an entry that still has its key's name, so the backlog is searched.
    const due = { min: -Infinity, max: registry.now() + registry.beforeMsOf(group) + HOLD_MS };
    for (const part of ['leases', 'due'] as const) {
      for await (const page of membersOf(ledger, group, bucket, { part, ...due }, BATCH_SIZE)) {
        await run(bucket, page);
        if (total > 0) return;
      }
    }
  };
  if (key !== undefined) {
    const bucket = keys.bucketOf(key);
    await run(bucket, [keys.base(bucket) + id, keys.namespace.toServer(key)]);
    return total;
  }
  const holders = await index.list(group);
  // An id names the bucket in which it was made. Only a ledger that was moved has it in another.
  if (id !== undefined && holders.delete(bucketOfId(id))) await steerOne(bucketOfId(id));
  if (total === 0) await forEachBucket([...holders.keys()], id === undefined ? steerAll : steerOne);
  return total;
}

/** Deletes a group with all that it has. Gives whether there was anything. */
export async function removeGroup(ledger: Ledger, group: string): Promise<boolean> {
  const { keys, buckets, registry, index } = ledger;
  if (registry.countWorkers(group) > 0) throw groupInUse(group);
  let existed = await registry.unregister(group);
  await forEachBucket(keys.allBuckets(), async (bucket) => {
    for await (const members of membersOf(ledger, group, bucket, 'records', BATCH_SIZE)) {
      existed = true;
      await dropEntries(ledger, group, bucket, members);
    }
    const parts: (Part | 'index')[] = index.homes().includes(bucket)
      ? [...PARTS, 'index']
      : [...PARTS];
    const names = parts.map((part) => keys.part(bucket, group, part));
    await buckets.read(bucket, (connection) => connection.send('unlink', names));
  });
  return existed;
}

export async function dropEntries(ledger: Ledger, group: string, bucket: number, members: Bytes[]) {
  const args = members.map(toArgument);
  await runScript(ledger, DROP, { bucket, groups: [group], args, send: ledger.buckets.read });
}
