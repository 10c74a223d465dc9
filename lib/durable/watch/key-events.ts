import type { Bytes } from '../../core/bytes.js';
import { REMOVALS } from '../../core/event-types.js';
import type { Message } from '../../core/message.js';
import type { Clock } from '../../redis/clock.js';

/** How a key was heard to go. An `unproven` deletion may have been a move. */
export type Removal = 'expired' | 'evicted' | 'deleted' | 'unproven';

/**
 * What was heard of one key, for as long as the ledger may lack it. Times are the server's, and say
 * when an event was heard, which may be long after it happened.
 */
export interface KeyEvents {
  key: Bytes;
  /** The positions of the first event that the ledger may lack, and of the latest. */
  firstPosition: number;
  position: number;
  /** When the first one was heard, as `performance.now()` gives it. */
  heardAt: number;
  /** The latest removal that was not the ledger's own, and its time. */
  removal: Removal | undefined;
  removedAt: number;
  /** The time of the write that has made the key anew after its latest deletion or eviction. */
  remadeAt: number;
  /** The time of the latest `expired`, or 0, and whether no event has followed it. */
  expiredAt: number;
  endsInExpiry: boolean;
  /** The time of the latest `expired` that a write has followed, and no deletion; else 0. */
  replacedAt: number;
  /** If an `expired` awaits its reading: a time before which it cannot have happened. */
  expiredAfter: number | undefined;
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
    remadeAt: 0,
    expiredAt: 0,
    endsInExpiry: false,
    replacedAt: 0,
    expiredAfter: undefined,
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
  { type, verdict, mark }: Message,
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
    // Of two the later counts: by the earlier one's time, its delivery would pass for that of both.
    events.expiredAfter = Math.floor(clock.at(confirmedAt)) - 1;
    events.expiredAt = now;
    events.claim = undefined;
  } else {
    if (events.endsInExpiry) events.replacedAt = events.expiredAt;
    events.isChanged = true;
    events.isStale ||= !KEEPS_VALUE.has(type);
  }
  events.endsInExpiry = type === 'expired';
  if (mark || !REMOVALS.has(type)) {
    if (events.removal !== 'expired' && events.removedAt > events.remadeAt) events.remadeAt = now;
    return;
  }
  events.removedAt = now;
  if (type === 'expired' || type === 'evicted') return void (events.removal = type);
  events.removal = verdict === 'unproven' ? verdict : 'deleted';
  // Heard late, that `expired` could be taken for the end of the key that was deleted.
  events.replacedAt = 0;
}

/** Whether the key was made anew so late that what has ended it may concern only the new one. */
export function mayBeSuperseded({ remadeAt }: KeyEvents, deadline: number): boolean {
  return remadeAt >= deadline;
}

/** Whether the key has to be read. Work that was settled has recorded its `expired`. */
export function needsReading({ isChanged, expiredAfter, claim }: KeyEvents): boolean {
  return isChanged || (expiredAfter !== undefined && !claim?.isSettled);
}

/** A reading begins, so the events ask for no other. Gives the `expired` that it is to record. */
export function takeNews(events: KeyEvents): HeardExpiry | undefined {
  const { expiredAfter: since, expiredAt, endsInExpiry, replacedAt } = events;
  events.expiredAfter = undefined;
  events.isChanged = events.isStale = events.isUrgent = false;
  if (since === undefined) return undefined;
  return { since, lastAt: endsInExpiry ? expiredAt : 0, replacedAt };
}

/** The reading has not come to an end, and has to be repeated. */
export function putBack({ events, expiry }: { events: KeyEvents; expiry?: HeardExpiry }): void {
  events.expiredAfter ??= expiry?.since;
  events.isChanged = events.isUrgent = true;
}
