import { chunksOf } from '../../core/batcher.js';
import { type Bytes, toArgument } from '../../core/bytes.js';
import type { Progress } from '../../core/durable.js';
import { groupInUse } from '../../core/group-errors.js';
import type { Selection } from '../store.js';
import { timeOf } from './bucket-index.js';
import { forEachBucket } from './buckets.js';
import type { Ledger } from './ledger.js';
import { type Position, type Range, readRange } from './ranges.js';
import { bucketOfId, DEAD } from './records.js';
import { CLEAR, STEER } from './scripts.js';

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

/** Runs, discards or refits the entries that have such scores in `aside`: one by its id, or all. */
export async function steer(
  ledger: Ledger,
  group: string,
  action: 'run' | 'discard' | 'refit',
  { min, max, id, progress }: Omit<Range, 'part'> & { id?: string; progress?: Progress },
): Promise<number> {
  const { keys, buckets, budget, registry, index } = ledger;
  const { beforeMs } = registry.definitions.settingsOf(group);
  const all = [...(await index.list(group)).keys()];
  const holders = id === undefined ? all : all.filter((bucket) => bucket === bucketOfId(id));
  let total = 0;
  await forEachBucket(holders, async (bucket) => {
    const range = { part: 'aside', min, max } as const;
    const members =
      id === undefined ? await readAll(ledger, group, bucket, range) : [keys.base(bucket) + id];
    for (const batch of chunksOf(members, BATCH_SIZE)) {
      const args = [beforeMs, action, min, max, ...batch.map(toArgument)];
      const declared = keys.declared(bucket, [group]);
      const [size, next, count] = await buckets.write(bucket, STEER, declared, args);
      budget.record(group, bucket, size);
      if (count > 0) await ledger.index.note(group, bucket, timeOf(next));
      total += count;
      progress?.(total);
    }
  });
  return total;
}

/** All are read before any is run, so that one which fails again at once is not met twice. */
async function readAll(ledger: Ledger, group: string, bucket: number, range: Range) {
  const members: Bytes[] = [];
  for (let last: Position | undefined; ;) {
    const page = await readRange(ledger, group, bucket, range, last, PAGE_SIZE);
    for (const { member } of page) members.push(member);
    if (page.length < PAGE_SIZE) return members;
    last = page.at(-1);
  }
}

/** Deletes a group with all that it has. Gives whether there was anything. */
export async function removeGroup(ledger: Ledger, group: string): Promise<boolean> {
  const { keys, buckets, registry, index, topology } = ledger;
  if (registry.isAttended(group)) throw groupInUse(group);
  let existed = await registry.unregister(group);
  await forEachBucket(keys.allBuckets(), async (bucket) => {
    let cursor = '0';
    do {
      const [next, found] = await buckets.read(bucket, (connection) =>
        CLEAR.run(connection, keys.declared(bucket, [group]), [cursor]),
      );
      existed ||= found > 0;
      cursor = next.toString();
    } while (cursor !== '0');
  });
  for (const home of topology.isCluster ? index.homes() : []) {
    const key = keys.part(home, group, 'index');
    await buckets.read(home, (connection) => connection.send('unlink', [key]));
  }
  return existed;
}
