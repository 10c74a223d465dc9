import type { Pattern } from './pattern.js';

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

/** Whether it takes events whose names cannot be known beforehand. */
export function isOpenEnded(interest: Interest): boolean {
  return interest.takes('');
}
