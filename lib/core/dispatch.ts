import type { Bytes } from './bytes.js';
import type { DurableExpiry, DurableReminder, KeyEvent, KeyspaceGap } from './events.js';
import type { Interest } from './interest.js';
import type { Message } from './message.js';

/** One call of a handler, as `around` sees it. */
export interface HandlerCall {
  /** `Class.method`, or the name that was given to `register()`. */
  readonly handler: string;
  /** What the handler is called with. */
  readonly event: KeyEvent | DurableExpiry | DurableReminder | KeyspaceGap;
}

/** Wraps a call. `next()` runs the handler; what this function returns or throws is the outcome. */
export type Around = (call: HandlerCall, next: () => Promise<unknown>) => unknown;

/** This instance's right to handle one event on behalf of a group. */
export interface Permit {
  /** Call it just before the work starts. False means that the event is no longer this one's. */
  begin(): boolean;
  /** The work is over, well or badly, and no other instance has to redo it. */
  end(): void;
}

/** A handler that gets only the events which its group has left to this instance. */
export interface SharedHandler {
  group: string;
  interests: readonly Interest[];
  take(message: Message, permit?: Permit): void;
}

/** How the events of keys get from the engine to the app's handlers. No method throws. */
export interface Dispatch {
  /** All that the handlers and listeners want from the server. */
  readonly interests: readonly Interest[];
  readonly shared: readonly SharedHandler[];
  /** Gives the event to all but the shared handlers. */
  event(db: number, type: string, key: Bytes, fields?: string[]): void;
  /** Whether no plain handler or listener waits or runs. */
  readonly isIdle: boolean;
  idle(): Promise<void>;
}
