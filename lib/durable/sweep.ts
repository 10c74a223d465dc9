import { toArgument } from '../core/bytes.js';
import { forEachBucket, type Ledger } from './ledger.js';
import { PEEK } from './scripts/admin.js';

/**
 * Reads the size of every bucket, and puts those with work of the given groups on the index, which
 * a crash between two writes, or a failover, can leave incomplete. Returns whether all answered.
 */
export async function sweep(ledger: Ledger, groups: readonly string[]): Promise<boolean> {
  const { layout, topology, budget, schedule } = ledger;
  let isComplete = true;
  const visit = async (bucket: number) => {
    const key = toArgument(layout.size(bucket));
    const sizes = await topology.run(bucket, 0, (connection) =>
      connection.send<(string | null)[]>('hmget', [key, '*', ...groups]),
    );
    budget.record(bucket, Number(sizes[0]));
    const present = groups.filter((_, index) => sizes[index + 1] !== null);
    if (present.length === 0) return;
    const outcome = await ledger.run(PEEK, { bucket, groups: present }).catch(ledger.failed);
    if (!outcome) {
      // A slot in migration runs no scripts. The workers will keep trying it, and it alone.
      for (const group of present) schedule.note(group, bucket, 0);
      return;
    }
    ledger.announceWork(outcome);
    present.forEach((group, index) => schedule.note(group, bucket, outcome.next[index]));
  };
  await forEachBucket(layout.allBuckets(), (bucket) =>
    visit(bucket).catch((error: unknown) => {
      isComplete = false;
      ledger.failed(error);
    }),
  );
  return isComplete;
}
