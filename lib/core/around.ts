import type { DurableExpiry, DurableReminder, KeyEvent, KeyspaceGap } from './events.js';

/** One call of a handler, as `around` sees it. */
export interface HandlerCall {
  /** `Class.method`, or the name that was given to `register()`. */
  readonly handler: string;
  /** What the handler is called with. */
  readonly event: KeyEvent | DurableExpiry | DurableReminder | KeyspaceGap;
}

/** Wraps a call. `next()` runs the handler; what this function returns or throws is the outcome. */
export type Around = (call: HandlerCall, next: () => Promise<unknown>) => unknown;
