import { chunksOf } from '../../core/batcher.js';
import { toArgument } from '../../core/bytes.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Argument } from '../../redis/connection.js';
import { forEachBucket } from './buckets.js';
import type { Ledger } from './ledger.js';

const WAVE = 256;
const PAUSE_MS = 25;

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
 * failover, can leave incomplete. It takes a second or two, so as not to slow the workers.
 */
export async function repairIndex(ledger: Ledger, group: string, life: Lifetime): Promise<void> {
  const { keys, index } = ledger;
  const times = await index.list(group, 0);
  const needsVisit = async (bucket: number) => {
    const time = times.get(bucket);
    if (time === undefined) {
      const names = [keys.part(bucket, group, 'records'), keys.part(bucket, group, 'fired')];
      return (await send<number>(ledger, bucket, 'exists', names)) > 0;
    }
    const args = [keys.part(bucket, group, 'due'), '-inf', `(${time}`];
    return time > 0 && (await send<number>(ledger, bucket, 'zcount', args)) > 0;
  };
  for (const wave of chunksOf(keys.allBuckets(), WAVE)) {
    if (life.ended) return;
    const checks = wave.map(async (bucket) => {
      // A slot that cannot tell, as during its migration, is left to the workers, who keep trying.
      if (await needsVisit(bucket).catch(() => true)) void ledger.announce(group, bucket, 0);
    });
    // One primary that has stopped answering must not keep the others' slots waiting.
    await Promise.all([life.within(20 * PAUSE_MS, Promise.all(checks)), life.pause(PAUSE_MS)]);
  }
}

function send<Reply>({ buckets }: Ledger, bucket: number, command: string, args: Argument[]) {
  return buckets.read(bucket, (connection) => connection.send<Reply>(command, args), 0);
}
