import type { KeyWrite } from '../../core/durable.js';
import type { Argument } from '../../redis/command.js';
import type { Target } from '../groups/definitions.js';
import type { Ledger } from './ledger.js';
import { createNonce, type SentValue } from './records.js';
import { WRITE } from './scripts.js';

/** What the script answers for a call, if not its deadline. */
export const [NO, FULL, NEEDS_VALUE] = [-1, -2, -3];

/** What the calls of one script have in common. */
export interface Destination {
  bucket: number;
  targets: readonly Target[];
  /** The names of the targets. */
  groups: readonly string[];
  /** The registry's revision, from which the targets are known. */
  revision: string;
}

/**
 * Gives each group's size, and then a result for each call that the script got to. Gives nothing
 * if the registry has changed.
 */
export function runWriteScript(
  { keys, budget, topology, buckets }: Ledger,
  { bucket, targets, groups, revision }: Destination,
  calls: readonly { write: KeyWrite; value: SentValue }[],
  patienceMs: number,
): Promise<number[]> {
  const declared = keys.declared(bucket, groups);
  const args: Argument[] = [createNonce(bucket), topology.isCluster ? '' : revision, groups.length];
  for (const { group, beforeMs, adds, value, watch } of targets) {
    const modes = (adds ? 'a' : '') + (value ? 'v' : '') + (watch ? 'w' : '');
    args.push(budget.allowance(group, bucket), beforeMs, modes);
  }
  for (const { write, value } of calls) {
    const { key, action, time, isAbsolute, trace } = write;
    declared.push(keys.user(key));
    args.push(action, isAbsolute ? time : `+${time}`, value[0], value[1], trace);
  }
  if (!topology.isCluster) declared.push(keys.registry);
  return buckets.write(bucket, WRITE, declared, args, patienceMs);
}
