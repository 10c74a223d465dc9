import { type Bytes, toText } from './bytes.js';
import { inFreshContext } from './context.js';
import { show } from './errors.js';
import type { SetProblems, Status } from './status.js';
import { Timeouts } from './timeouts.js';

/** A call that takes this long is reported, since it may hold a connection that the app needs. */
const SLOW_MS = 30_000;

/** Something that can be told to stop. Its controller is made on first use, being dear to make. */
export interface Abortable {
  controller?: AbortController;
}

export interface RunningCall extends Abortable {
  key: Bytes;
}

export interface CallLimits {
  name: string;
  concurrency: number;
  timeoutMs: number;
}

export function signalOf(call: Abortable): AbortSignal {
  return (call.controller ??= new AbortController()).signal;
}

/** The signal's listeners are users' code, and must not run in the context of who aborts. */
export function abort(call: Abortable, message: string): Error {
  const reason = new Error(message);
  inFreshContext(() => (call.controller ??= new AbortController()).abort(reason));
  return reason;
}

/** The calls of one handler, of any kind, that have not ended. It times them out, and shows slow ones. */
export class RunningCalls<Call extends RunningCall> {
  private readonly recent: Timeouts<Call>;
  private readonly slow: Timeouts<Call>;
  private readonly setProblem: SetProblems;

  constructor(
    private readonly handler: CallLimits,
    private readonly status: Status,
    /** The call has been taken off and aborted by then. */
    timedOut: (call: Call, error: Error) => void,
  ) {
    const { timeoutMs } = handler;
    const timeOut = (call: Call) => {
      this.setProblem();
      timedOut(call, abort(call, `The handler took longer than timeoutMs (${timeoutMs})`));
    };
    this.setProblem = status.source('degraded');
    this.slow = new Timeouts(timeoutMs, timeOut);
    this.recent =
      timeoutMs > SLOW_MS
        ? new Timeouts(SLOW_MS, (call, startedAt) => this.addSlow(call, startedAt))
        : new Timeouts(timeoutMs, timeOut);
  }

  get size(): number {
    return this.recent.items.size + this.slow.items.size;
  }

  get all(): Call[] {
    return [...this.slow.items.keys(), ...this.recent.items.keys()];
  }

  add(call: Call, startedAt?: number): void {
    this.recent.add(call, startedAt);
  }

  /** False if the call has been taken off before, and its outcome no longer counts. */
  delete(call: Call): boolean {
    if (this.recent.items.delete(call)) return true;
    if (!this.slow.items.delete(call)) return false;
    this.setProblem();
    return true;
  }

  /** Takes off and aborts all calls, and gives them. */
  abandon(): Call[] {
    const { all } = this;
    for (const call of all) {
      this.delete(call);
      abort(call, 'The app is shutting down');
    }
    return all;
  }

  private addSlow(call: Call, startedAt: number): void {
    const { name, concurrency, timeoutMs } = this.handler;
    const held = `for over ${SLOW_MS / 1000} s`;
    this.slow.add(call, startedAt);
    const { size } = this.slow.items;
    if (size === 1) {
      const subject = call.key ? ` on ${show(toText(call.key))}` : '';
      this.status.warn(`${name} has been running${subject} ${held}; its timeoutMs is ${timeoutMs}`);
    }
    if (size === concurrency) {
      this.setProblem(`${name} can start no call, as all ${size} of its slots are held ${held}`);
    }
  }
}
