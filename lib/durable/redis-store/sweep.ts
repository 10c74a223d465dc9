import { chunksOf } from '../../core/batcher.js';
import { toArgument } from '../../core/bytes.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Argument } from '../../redis/command.js';
import { forEachBucket } from './buckets.js';
import type { Ledger } from './ledger.js';
import type { SlotIndex } from './slot-index.js';

const WAVE = 128;
const PAUSE_MS = 50;

/** Reads the sizes of all groups' buckets, which other instances change too. */
export async function readSizes(ledger: Ledger): Promise<void> {
  const { keys, budget, registry, index } = ledger;
  for (const group of registry.definitions.groups) {
    const holders = new Set([...(await index.list(group, 0)).keys(), ...budget.bucketsOf(group)]);
    await forEachBucket([...holders], async (bucket) => {
      const args = [keys.part(bucket, group, 'records'), toArgument(keys.base(bucket))];
      budget.record(group, bucket, Number(await send(ledger, bucket, 'hget', args)));
    });
  }
}

/**
 * Puts every bucket that has work on a Cluster's index, which a crash between two writes, or a
 * failover, can leave incomplete. It takes some seconds, so as not to slow the workers.
 */
export async function repairIndex(
  ledger: Ledger,
  index: SlotIndex,
  group: string,
  life: Lifetime,
): Promise<void> {
  const { keys } = ledger;
  const times = await index.list(group, 0);
  const isOverlooked = async (bucket: number, time: number | undefined) => {
    if (time === undefined) {
      const names = [keys.part(bucket, group, 'records'), keys.part(bucket, group, 'fired')];
      return (await send<number>(ledger, bucket, 'exists', names)) > 0;
    }
    const args = [keys.part(bucket, group, 'due'), '-inf', `(${time}`];
    return time > 0 && (await send<number>(ledger, bucket, 'zcount', args)) > 0;
  };
  // The list ages during the sweep, so a bucket that it lacks is looked up once more.
  const needsVisit = async (bucket: number) =>
    (await isOverlooked(bucket, times.get(bucket))) &&
    isOverlooked(bucket, await index.timeOf(group, bucket));
  for (const wave of chunksOf(keys.allBuckets(), WAVE)) {
    if (life.ended) return;
    const checks = wave.map(async (bucket) => {
      // A slot that cannot tell, as during its migration, is left to the workers, who keep trying.
      if (await needsVisit(bucket).catch(() => true)) void index.note(group, bucket, 0);
    });
    // One primary that has stopped answering must not keep the others' slots waiting.
    await Promise.all([life.within(10 * PAUSE_MS, Promise.all(checks)), life.pause(PAUSE_MS)]);
  }
}

function send<Reply>({ buckets }: Ledger, bucket: number, command: string, args: Argument[]) {
  return buckets.read(bucket, (connection) => connection.send<Reply>(command, args), 0);
}
