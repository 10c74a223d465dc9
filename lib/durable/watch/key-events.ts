import type { Bytes } from '../../core/bytes.js';
import { REMOVALS } from '../../core/event-types.js';
import type { Message } from '../../core/message.js';
import type { Clock } from '../../redis/clock.js';

/** How a key was heard to go. An `unproven` deletion may have been a move. */
export type Removal = 'expired' | 'evicted' | 'deleted' | 'unproven';

/** What was heard of one key, for as long as the ledger may lack it. Times are the server's. */
export interface KeyEvents {
  key: Bytes;
  /** The positions of the first event that the ledger may lack, and of the latest. */
  firstPosition: number;
  position: number;
  /** When the first one was heard, as `performance.now()` gives it. */
  heardAt: number;
  /** The latest removal, and when it was heard. */
  removal: Removal | undefined;
  removedAt: number;
  /** When the latest other event was heard. */
  writtenAt: number;
  /** When the latest `expired` was heard, and the latest that another event has followed; else 0. */
  expiredAt: number;
  replacedAt: number;
  /** If an `expired` awaits its reading: a time before which it cannot have happened. */
  expiredSince: number | undefined;
  /** The work that this process has claimed for that `expired`. */
  claim: { isSettled: boolean } | undefined;
  /** Whether there is more to read for than an `expired`, and whether that may be a new value. */
  isChanged: boolean;
  isStale: boolean;
  /** Whether the value is read even while the key is throttled. */
  isUrgent: boolean;
  isQueued: boolean;
  /** How many readings and claims need it as their evidence. */
  users: number;
}

/** The `expired` events that a reading is to record, with the times that reconcile.lua takes. */
export interface HeardExpiry {
  since: number;
  lastAt: number;
  replacedAt: number;
}

const KEEPS_VALUE = new Set(['expire', 'persist', 'hexpire', 'hpersist', ...REMOVALS]);

export function noEvents(key: Bytes): KeyEvents {
  return {
    key,
    firstPosition: Infinity,
    position: -1,
    heardAt: -Infinity,
    removal: undefined,
    removedAt: 0,
    writtenAt: 0,
    expiredAt: 0,
    replacedAt: 0,
    expiredSince: undefined,
    claim: undefined,
    isChanged: false,
    isStale: false,
    isUrgent: false,
    isQueued: false,
    users: 0,
  };
}

/** The event cannot have happened before `confirmedAt`, a moment of `performance.now()`. */
export function addEvent(
  events: KeyEvents,
  { type, verdict }: Message,
  position: number,
  clock: Clock,
  confirmedAt: number,
): void {
  const moment = performance.now();
  const now = clock.latest(moment);
  if (events.firstPosition === Infinity) {
    events.firstPosition = position;
    events.heardAt = moment;
  }
  events.position = position;
  if (type === 'expired') {
    // Of two the later counts: the earlier may have been delivered, which would hide it.
    events.expiredSince = Math.floor(clock.at(confirmedAt)) - 1;
    events.expiredAt = now;
    events.claim = undefined;
  } else {
    events.replacedAt = events.expiredAt;
    events.isChanged = true;
    events.isStale ||= !KEEPS_VALUE.has(type);
  }
  if (!REMOVALS.has(type)) return void (events.writtenAt = now);
  const isDeletion = type !== 'expired' && type !== 'evicted';
  events.removal = !isDeletion ? type : verdict === 'unproven' ? verdict : 'deleted';
  events.removedAt = now;
}

/** Whether the key has to be read. Work that was settled has recorded its `expired`. */
export function needsReading({ isChanged, expiredSince, claim }: KeyEvents): boolean {
  return isChanged || (expiredSince !== undefined && !claim?.isSettled);
}

/** A reading begins, so the events ask for no other. Gives the `expired` that it is to record. */
export function takeNews(events: KeyEvents): HeardExpiry | undefined {
  const { expiredSince: since, expiredAt, replacedAt } = events;
  events.expiredSince = undefined;
  events.isChanged = events.isStale = events.isUrgent = false;
  if (since === undefined) return undefined;
  return { since, lastAt: expiredAt > replacedAt ? expiredAt : 0, replacedAt };
}

/** The reading has not come to an end, and has to be repeated. */
export function putBack({ events, expiry }: { events: KeyEvents; expiry?: HeardExpiry }): void {
  events.expiredSince ??= expiry?.since;
  events.isChanged = events.isUrgent = true;
}
