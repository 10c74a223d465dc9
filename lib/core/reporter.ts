import type { Bytes } from './bytes.js';
import type { HandlerFailure, KeyspaceGap } from './events.js';
import type { Message } from './messages.js';
import type { Turn } from './turn.js';

/** How the parts below Nest reach the app. No method throws. */
export interface Reporter {
  /** With `skipsShared`, the caller decides which events `shared` handlers get here. */
  event(db: number, type: string, key: Bytes, fields?: string[], skipsShared?: boolean): void;
  sharedEvent(group: string, message: Message, turn: Turn): void;
  gap(gap: KeyspaceGap): void;
  failure(failure: HandlerFailure): void;
  malformed(): void;
  /** Adds events that were given up to `counters.dropped`. */
  dropped(count: number): void;
  /** Something that the status shows may have changed. */
  changed(): void;
  /** How long after its deadline a key was found expired or handed to a group. */
  lateness?: (ms: number, group?: string) => void;
  log(message: string): void;
  /** Logs the message unless it was logged before. */
  warnOnce(message: string): void;
}
