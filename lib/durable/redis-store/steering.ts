import { chunksOf } from '../../core/batcher.js';
import { type Bytes, toArgument } from '../../core/bytes.js';
import type { OnProgress } from '../../core/durable.js';
import { groupInUse } from '../group-errors.js';
import type { Selection, SteerAction } from '../store.js';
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
  { min, max, id, progress }: Omit<Range, 'part'> & { id?: string; progress?: OnProgress },
): Promise<number> {
  const { keys, buckets, registry, index } = ledger;
  let total = 0;
  const steerBucket = async (bucket: number) => {
    const members = id === undefined ? [] : [keys.base(bucket) + id];
    // All are read before any is run, so that one which fails again at once is not met twice.
    const pages =
      id === undefined
        ? membersOf(ledger, group, bucket, { part: 'aside', min, max }, PAGE_SIZE)
        : [];
    for await (const page of pages) members.push(...page);
    for (const batch of chunksOf(members, BATCH_SIZE)) {
      const args = [registry.beforeMsOf(group), action, min, max, ...batch.map(toArgument)];
      const results = await runScript(ledger, STEER, {
        bucket,
        groups: [group],
        args,
        send: buckets.write,
      });
      total += results.filter(Boolean).length;
      progress?.(total);
    }
  };
  const holders = await index.list(group);
  // An id names the bucket in which it was made. Only a ledger that was moved has it in another.
  if (id !== undefined && holders.delete(bucketOfId(id))) await steerBucket(bucketOfId(id));
  if (total === 0) await forEachBucket([...holders.keys()], steerBucket);
  return total;
}

/** Deletes a group with all that it has. Gives whether there was anything. */
export async function removeGroup(ledger: Ledger, group: string): Promise<boolean> {
  const { keys, buckets, registry, index } = ledger;
  if (registry.isAttended(group)) throw groupInUse(group);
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
