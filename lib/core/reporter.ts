import type { HandlerFailure, KeyspaceGap } from './events.js';

/** How the parts below Nest reach the app. No method throws. */
export interface Reporter {
  gap(gap: KeyspaceGap): void;
  failure(failure: HandlerFailure): void;
  malformed(): void;
  /** Adds events that were given up to `counters.dropped`. */
  dropped(count: number): void;
  /** Something that the status shows may have changed. */
  changed(): void;
  /** How long after its deadline a key was found expired or handed to a group. */
  readonly lateness?: (ms: number, group?: string) => void;
  log(message: string): void;
  /** Logs the message unless it was logged before. */
  warnOnce(message: string): void;
}
