import { chunksOf } from '../../../core/batcher.js';
import { toArgument } from '../../../core/bytes.js';
import { KeyspaceError } from '../../../core/errors.js';
import type { Argument } from '../../../redis/command.js';
import { runScript } from '../bucket-scripts.js';
import type { Ledger } from '../ledger.js';
import type { Description } from '../listing.js';
import { PUT } from '../scripts.js';

const PARTS_AT_ONCE = 64;

/** An entry on its way into a bucket of format 2. */
export interface Arrival extends Pick<Description, 'member' | 'content' | 'scores'> {
  copy: string | Buffer | null;
  /** Where format 1 has it: its field, which of the group's keys lists it, and its name there. */
  origin?: [field: Argument, list: number, name: Argument];
}

/** `oldKeys` are the group's keys of format 1, from which the entries are deleted in the same step. */
export async function putEntries(
  ledger: Ledger,
  group: string,
  bucket: number,
  arrivals: Arrival[],
  oldKeys?: Argument[],
): Promise<void> {
  const args: Argument[] = [ledger.registry.beforeMsOf(group)];
  for (const { member, content, copy, scores, origin = ['', '', ''] } of arrivals) {
    const [due = '', lease = '', aside = ''] = scores;
    args.push(toArgument(member), content, copy ?? '', due, lease, aside, ...origin);
  }
  await runScript(ledger, PUT, {
    bucket,
    groups: [group],
    keys: oldKeys,
    args,
    send: ledger.buckets.write,
  });
}

/**
 * Moves what all groups have in those buckets, and leaves the server a third of the time. `move`
 * takes one step each time that it is asked. Gives whether any step was needed.
 */
export async function moveAll(
  { registry, topology }: Ledger,
  buckets: number[],
  move: (group: string, bucket: number) => AsyncGenerator<void>,
): Promise<boolean> {
  const { life } = topology;
  const parts = buckets.flatMap((bucket) =>
    registry.definitions.groups.map((group) => ({ group, bucket })),
  );
  let hasMoved = false;
  for (const wave of chunksOf(parts, PARTS_AT_ONCE)) {
    for (let open = wave.map(({ group, bucket }) => move(group, bucket)); open.length > 0;) {
      if (life.ended) throw new KeyspaceError('UNAVAILABLE', 'The module has shut down');
      const startedAt = performance.now();
      const steps = await Promise.all(open.map((moves) => moves.next()));
      open = open.filter((_, at) => !steps[at].done);
      if (open.length === 0) break;
      hasMoved = true;
      await life.pause((performance.now() - startedAt) / 2);
    }
  }
  return hasMoved;
}
