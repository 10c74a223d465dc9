import { REMOVALS } from '../../core/event-types.js';
import type { NodeSubscriber } from '../../notifications/node-subscriber.js';
import { DECISIONS, type Evidence, mayHaveEvicted, situationOf } from './decision.js';
import { DELETIONS, earliest, type Hint } from './hints.js';
import type { Conflict, Ruling, WatchStore } from './watch-store.js';

export interface Case {
  hint: Hint;
  conflict: Conflict;
  /** The `Reading.since` with which the conflict was found. */
  since: number | undefined;
}

/** Gathers the evidence on conflicts that were found on the subscriber's primary, and rules. */
export async function judge(
  cases: Case[],
  subscriber: NodeSubscriber,
  store: WatchStore,
): Promise<Ruling[]> {
  const { connection, primary } = subscriber;
  // An expiry that has been delivered says nothing of an entry whose key was deleted after it.
  const isSettled = ({ conflict, hint }: Case) =>
    !conflict.isUnaccounted && hint.expiredSince === undefined && DELETIONS.has(hint.type!);
  const hasExpired = (each: Case) =>
    earliest(each.since, each.hint.expiredSince) !== undefined &&
    (each.conflict.entry?.isPast ?? true) &&
    !isSettled(each);
  // Once all events up to the reading have arrived, a key's latest one tells what happened to it.
  const isCaughtUp =
    !cases.every(hasExpired) &&
    (await connection?.ping().then(
      () => true,
      () => false,
    ));
  // A `del` on an earlier connection may have come from a server that was a replica by then.
  const isExplained = ({ hint }: Case) =>
    isCaughtUp && hint.source === connection && REMOVALS.has(hint.type!);
  const isOpen = (each: Case) => !hasExpired(each) && !isExplained(each) && !each.conflict.isAlive;
  const isSure =
    isCaughtUp &&
    cases.some(isOpen) &&
    !mayHaveEvicted(
      ...(await Promise.all([store.readCheckpoint(primary), store.readFacts(primary)])),
    );

  const evidenceOn = (each: Case): Evidence => {
    const { hint, since } = each;
    if (hasExpired(each)) return 'expired';
    if (isExplained(each)) return DELETIONS.has(hint.type!) ? 'deleted' : (hint.type as Evidence);
    return isSure && earliest(since, hint.expiredSince) === undefined ? 'nothing' : 'unsure';
  };
  return cases.map((each) => {
    const { hint, conflict, since } = each;
    const evidence = evidenceOn(each);
    // The key has been written again since it was found missing, and its next reading will tell.
    const isOutdated = hint.isQueued && (evidence === 'nothing' || evidence === 'unsure');
    const entry = isOutdated ? 'keep' : DECISIONS[situationOf(conflict)][evidence];
    const isUnrecorded = conflict.isUnaccounted && entry !== 'expired';
    return { key: hint.key, conflict, entry, unrecordedSince: isUnrecorded ? since : undefined };
  });
}
