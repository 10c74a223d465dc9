import { type KeyEvents, mayBeSuperseded } from './key-events.js';

/**
 * What is known of why a key is not as its entry says.
 * - `expired`, `deleted`, `evicted`: the key's events say so.
 * - `nothing`: no event says, and it is certain that the key was neither evicted nor has expired.
 * - `unsure`: no event says, and it may have.
 */
export type Evidence = 'expired' | 'deleted' | 'evicted' | 'nothing' | 'unsure';

/** What becomes of an entry. `expired`, `evicted` and `doubt` are delivered at their deadline. */
export type Ruling = 'keep' | 'cancel' | 'extend' | 'expired' | 'evicted' | 'doubt';

/** A key that is not as its entry says, for a reason that only events can tell. */
export interface Conflict {
  situation: keyof typeof DECISIONS;
  deadline: number;
  /** Whether an `expired` that was heard may belong to a delivery that is past. */
  isDelivered: boolean;
}

/** docs/internals/ledger.md has the same table, which a test compares with this. */
// prettier-ignore
export const DECISIONS = {
  'missing, deadline ahead':  { expired: 'expired', deleted: 'cancel', evicted: 'evicted', nothing: 'cancel', unsure: 'doubt' },
  'missing, deadline passed': { expired: 'expired', deleted: 'cancel', evicted: 'evicted', nothing: 'doubt',  unsure: 'doubt' },
  'missing, known to be so':  { expired: 'expired', deleted: 'keep',   evicted: 'keep',    nothing: 'keep',   unsure: 'keep' },
  'there, deadline passed':   { expired: 'expired', deleted: 'extend', evicted: 'evicted', nothing: 'extend', unsure: 'doubt' },
} as const satisfies Record<string, Record<Evidence, Ruling>>;

/**
 * What the key's events say, of which all since `listenedSince` have been heard. `undefined` if only
 * the server's count of evictions can tell.
 */
export function evidenceOn(
  { situation, deadline, isDelivered }: Conflict,
  events: KeyEvents,
  listenedSince: number,
): Evidence | undefined {
  const { removal, removedAt, expiredAt, claim } = events;
  const isThere = situation === 'there, deadline passed';
  // An expiry that has been delivered may be that of an earlier key, and the deletion this one's.
  if (expiredAt > deadline) return isDelivered && removal === 'deleted' ? 'unsure' : 'expired';
  const heard = removedAt >= listenedSince ? removal : undefined;
  if (removal === 'evicted') return removal;
  if (heard === 'expired' && !isThere) return heard;
  if (situation === 'missing, deadline ahead') return heard === 'deleted' ? heard : undefined;
  // Only one who has listened since before the deadline knows that no `expired` came.
  if (listenedSince > deadline || heard === 'unproven') return 'unsure';
  // An early `expired` may have ended this very key, unless other work has answered for it.
  if (expiredAt > 0 && !claim) return 'unsure';
  if (heard === 'deleted' && !mayBeSuperseded(events, deadline)) return heard;
  return isThere ? 'nothing' : 'unsure';
}
