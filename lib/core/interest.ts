import { EVENT_TYPES } from './event-types.js';
import type { Params } from './events.js';
import type { Message } from './message.js';
import { matchAny, type Pattern } from './pattern.js';

/** What one decorator or listener wants from the server. */
export interface Interest {
  handler: string;
  dbs: readonly number[];
  patterns: readonly Pattern[];
  /** Events asked for by name: the server must be able to send each. */
  named: readonly string[];
  /** Whole classes that must be on besides, as flag letters. */
  classes: string;
  /** Whether it takes an event. It may take some that no table lists. */
  takes(type: string): boolean;
  /** Whether due keys are read, so that `expired` comes on time. */
  onTime: boolean;
  /** The `shared` group, of whose instances only one is to get each event. */
  group?: string;
}

/** The events that it is known to take. */
export function typesOf(interest: Interest): string[] {
  return [...interest.named, ...EVENT_TYPES.filter((type) => interest.takes(type))];
}

/** Whether it takes events whose names cannot be known beforehand. */
export function isOpenEnded(interest: Interest): boolean {
  return interest.takes('');
}

/** The parameters from the first of the interests that wants the event, if one does. */
export function matchEvent(
  interests: readonly Pick<Interest, 'dbs' | 'patterns' | 'takes'>[],
  { db, type, key }: Message,
): Params | undefined {
  for (const interest of interests) {
    const isTaken = interest.dbs.includes(db) && interest.takes(type);
    const params = isTaken && matchAny(interest.patterns, key);
    if (params) return params;
  }
  return undefined;
}
