import Denque from 'denque';
import type { Bytes } from '../core/bytes.js';
import type { Permit } from '../core/dispatch.js';
import type { HashFieldExpiredEvent, KeyEvent, KeyspaceGap } from '../core/events.js';
import type { QueueStatus } from '../core/keyspace-status.js';
import { type CallLimits, type RunningCall, RunningCalls } from '../core/running-calls.js';
import type { Status } from '../core/status.js';
import type { Invoker } from './invoker.js';

export interface Handler extends CallLimits {
  /** Set for a shared handler. */
  group?: string;
  call: (event: unknown) => unknown;
}

export interface QueueOwner {
  readonly status: Status;
  readonly invoker: Invoker;
  /** The memory that waiting events take has changed by this much. */
  resized(bytes: number): void;
  /** A call that took time has ended. */
  finished(): void;
}

interface Call extends RunningCall {
  event: KeyEvent | KeyspaceGap;
  permit: Permit | undefined;
}

/** An event object, its Buffer and its place in a queue, besides its key and fields. */
const EVENT_BYTES = 400;

function bytesOf({ key, event }: Call): number {
  const { fields = [] } = event as HashFieldExpiredEvent;
  return fields.reduce((sum, field) => sum + field.length + 32, EVENT_BYTES + 2 * key.length);
}

/** Calls one handler: up to `concurrency` keys at once, each key's events in order. */
export class HandlerQueue {
  waiting = 0;
  waitingBytes = 0;
  /** When the queue was last empty: no waiting event is older. */
  waitingSince = 0;
  readonly running: RunningCalls<Call>;
  private readonly line = new Denque<Call>();
  /** The keys being handled, each with the events that wait for that call alone. */
  private readonly busyKeys = new Map<Bytes, Denque<Call> | undefined>();
  /** A handler can emit an event for itself before its key is among the busy ones. */
  private isCalling = false;

  constructor(
    readonly handler: Handler,
    private readonly owner: QueueOwner,
  ) {
    this.running = new RunningCalls(handler, owner.status, (call, error) => {
      this.fail(call, error);
      this.finish(call);
    });
  }

  status(): QueueStatus {
    return { handler: this.handler.name, waiting: this.waiting, running: this.running.size };
  }

  push(key: Bytes, event: Call['event'], permit?: Permit): void {
    const call = { key, event, permit, controller: undefined };
    const { size } = this.busyKeys;
    const isFree = size === 0 || (size < this.handler.concurrency && !this.busyKeys.has(key));
    if (isFree && !this.isCalling) {
      this.call(call, undefined);
      if (this.waiting > 0) this.advance();
      return;
    }
    if (this.waiting === 0) this.waitingSince = Date.now();
    this.line.push(call);
    if (!this.isCalling) this.advance();
    this.count(1, bytesOf(call));
  }

  /**
   * Gives up the newest waiting events, worth at least `bytes`, and returns their number. Unless
   * that `isFinal`, another instance may redo those of a shared group.
   */
  drop(bytes: number, isFinal = false): number {
    let [events, freed] = [0, 0];
    const behindKeys = [...this.busyKeys.values()].filter((queue) => queue !== undefined);
    for (const queue of [this.line, ...behindKeys].sort((a, b) => b.length - a.length)) {
      for (; freed < bytes && queue.length > 0; events++) {
        const dropped = queue.pop()!;
        freed += bytesOf(dropped);
        if (isFinal) dropped.permit?.end();
      }
    }
    this.count(-events, -freed);
    return events;
  }

  /** Gives whether the call runs on. One that returns no promise has ended, and leaves no trace. */
  private call(call: Call, behind: Denque<Call> | undefined): boolean {
    if (call.permit?.begin() === false) return false;
    this.isCalling = true;
    try {
      const outcome = this.owner.invoker.handler(this.handler, call.event, call);
      if (outcome) {
        this.follow(call, outcome, behind);
        return true;
      }
    } catch (error) {
      this.fail(call, error);
    } finally {
      this.isCalling = false;
    }
    call.permit?.end();
    return false;
  }

  private follow(call: Call, outcome: Promise<unknown>, behind: Denque<Call> | undefined): void {
    this.busyKeys.set(call.key, behind);
    this.running.add(call);
    outcome.then(
      () => this.running.delete(call) && this.finish(call),
      (error: unknown) => {
        if (!this.running.delete(call)) return;
        this.fail(call, error);
        this.finish(call);
      },
    );
  }

  private fail({ event }: Call, error: unknown): void {
    const { name: handler, group } = this.handler;
    this.owner.status.fail({ handler, error, event, isFinal: true }, group);
  }

  private finish({ key, permit }: Call): void {
    permit?.end();
    const behind = this.waiting > 0 ? this.busyKeys.get(key) : undefined;
    this.busyKeys.delete(key);
    while (behind?.length && !this.start(behind.shift()!, behind));
    this.advance();
    this.owner.finished();
  }

  private advance(): void {
    while (this.busyKeys.size < this.handler.concurrency && !this.line.isEmpty()) {
      const next = this.line.shift()!;
      if (!this.busyKeys.has(next.key)) {
        this.start(next, undefined);
        continue;
      }
      const behind = this.busyKeys.get(next.key) ?? new Denque();
      behind.push(next);
      this.busyKeys.set(next.key, behind);
    }
  }

  private start(next: Call, behind: Denque<Call> | undefined): boolean {
    const isRunning = this.call(next, behind);
    this.count(-1, -bytesOf(next));
    return isRunning;
  }

  private count(events: number, bytes: number): void {
    this.waiting += events;
    this.waitingBytes += bytes;
    this.owner.resized(bytes);
  }
}
