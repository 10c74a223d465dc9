import type { Bytes } from './bytes.js';
import type { Message } from './messages.js';
import type { Turn } from './turn.js';

/** How the events of keys get from the engine to the app's handlers. No method throws. */
export interface Dispatch {
  /** With `skipsShared`, the caller decides which events `shared` handlers get here. */
  event(db: number, type: string, key: Bytes, fields?: string[], skipsShared?: boolean): void;
  sharedEvent(group: string, message: Message, turn: Turn): void;
  /** Whether no plain handler or listener waits or runs. */
  readonly isIdle: boolean;
  idle(): Promise<void>;
}
