import Denque from 'denque';
import type { DurableHandler } from '../../core/durable.js';
import type { Lifetime } from '../../core/lifetime.js';
import { matchAny } from '../../core/pattern.js';
import { abort, type RunningCall, RunningCalls } from '../../core/running-calls.js';
import type { Status } from '../../core/status.js';
import { Expiry, Reminder } from '../delivery.js';
import { HOLD_MS, type Outcome, type Work, type WorkQueue } from '../store.js';
import { sizeOfValue } from '../values.js';
import { type Lease, Leases } from './leases.js';
import { afterThrow, DONE, GIVEN_BACK, UNMATCHED } from './outcomes.js';
import { Pace } from './pace.js';

export interface CallContext {
  status: Status;
  db: number;
  /** Ends when running work is given up. */
  life: Lifetime;
  /** From 0 to 1, for the jitter of a retry. */
  random(): number;
}

interface Call extends RunningCall {
  lease: Lease;
  event?: Expiry | Reminder;
  startedAt: number;
}

/** Calls one group's handler with claimed work, up to `concurrency` at once. */
export class Calls {
  private readonly pace: Pace;
  private readonly leases: Leases;
  private readonly waiting = new Denque<{ lease: Lease; waitsUntil: number }>();
  private readonly running: RunningCalls<Call>;
  private lastStartedAt = 0;
  private giveBackTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly handler: DurableHandler,
    private readonly queue: WorkQueue,
    private readonly context: CallContext,
    private readonly freed: () => void,
  ) {
    this.pace = new Pace(handler.concurrency);
    this.running = new RunningCalls(handler, context.status, (call, error) =>
      this.fail(call, error),
    );
    this.leases = new Leases(queue, handler.leaseMs, context.life, (lease, reason) => {
      for (const call of this.running.all) if (call.lease === lease) abort(call, reason);
    });
    context.life.onEnd(() => {
      clearTimeout(this.giveBackTimer);
      this.giveBack(Infinity);
      for (const { lease } of this.running.abandon()) this.settle(lease, GIVEN_BACK);
    });
  }

  get waitingCount(): number {
    return this.waiting.length;
  }

  get runningCount(): number {
    return this.running.size;
  }

  /** How much work to claim beyond the free slots. */
  ahead(latencyMs: number): number {
    const isFull = this.running.size === this.handler.concurrency;
    return this.pace.ahead(latencyMs, isFull ? performance.now() - this.lastStartedAt : 0);
  }

  isRunning(id: string): boolean {
    return this.running.all.some(({ lease }) => lease.work.id === id);
  }

  /** What was claimed ahead goes back to the store unless a slot soon comes free. */
  add(claimed: Work[], claimedAt: number): void {
    if (this.context.life.ended)
      return claimed.forEach((work) => this.queue.settle(work, GIVEN_BACK));
    const waitsUntil = performance.now() + HOLD_MS;
    for (const work of claimed) {
      this.waiting.push({ lease: this.leases.open(work, claimedAt), waitsUntil });
    }
    this.advance();
    this.watchWaiting();
  }

  private watchWaiting(): void {
    const first = this.waiting.peekFront();
    if (!first || this.giveBackTimer) return;
    this.giveBackTimer = setTimeout(
      () => {
        this.giveBackTimer = undefined;
        this.giveBack(first.waitsUntil);
        this.watchWaiting();
      },
      Math.max(first.waitsUntil - performance.now(), 0),
    );
  }

  private giveBack(time: number): void {
    while (!this.waiting.isEmpty() && this.waiting.peekFront()!.waitsUntil <= time) {
      this.settle(this.waiting.shift()!.lease, GIVEN_BACK);
    }
  }

  private advance(): void {
    const { waiting, running, handler, context } = this;
    while (running.size < handler.concurrency && !waiting.isEmpty() && !context.life.ended) {
      this.start(waiting.shift()!.lease);
    }
  }

  private start(lease: Lease): void {
    const { handler } = this;
    const { status, db } = this.context;
    const { work } = lease;
    const startedAt = performance.now();
    // After a stall of this process the work may be another instance's, or its group paused.
    const mayStart = this.leases.isHeld(lease, startedAt) && this.queue.mayStart(startedAt);
    if (!mayStart) return this.settle(lease, GIVEN_BACK);
    if (this.timeLeft(work) <= 0) {
      status.counters.dropped += 1;
      return this.settle(lease, DONE);
    }
    const params = matchAny(handler.patterns, work.key);
    if (!params) return this.settle(lease, UNMATCHED);

    const Event = handler.beforeMs > 0 ? Reminder : Expiry;
    const call: Call = { key: work.key, lease, startedAt, event: undefined, controller: undefined };
    const event = new Event(work, call, db, params, handler.value ? work.value : undefined);
    call.event = event;
    // After `RetryLater` or a replay there is no attempt to count, but there is an error.
    if (work.attempts === 0 && !work.error) {
      status.lateness?.(handler.beforeMs - this.queue.timeLeft(work), handler.group);
    }
    status.counters.deliveries++;
    this.running.add(call, startedAt);
    this.lastStartedAt = startedAt;
    let result: Promise<unknown>;
    try {
      result = Promise.resolve(handler.call(event, call));
    } catch (error) {
      result = Promise.reject(error);
    }
    result.then(
      () => this.running.delete(call) && this.end(call, DONE),
      (error: unknown) => this.running.delete(call) && this.fail(call, error),
    );
  }

  /** A reminder is pointless once its deadline has passed. */
  private timeLeft(work: Work): number {
    return this.handler.beforeMs > 0 ? Math.ceil(this.queue.timeLeft(work)) : Infinity;
  }

  private fail(call: Call, error: unknown): void {
    const { handler, context } = this;
    const { event, lease } = call;
    const outcome = afterThrow(handler, lease.work, error, context.random());
    const timeLeft = this.timeLeft(lease.work);
    const isTooLate = (outcome.delayMs ?? 0) >= timeLeft;
    // It comes up just after the deadline, to be dropped and counted.
    if (isTooLate) outcome.delayMs = Math.max(timeLeft + 1, 0);
    if (outcome.isSpent) {
      const isFinal = isTooLate || outcome.next === 'dead';
      context.status.fail({ handler: handler.name, error, event, isFinal }, handler.group);
    }
    this.end(call, outcome);
  }

  private end(call: Call, outcome: Outcome): void {
    const now = performance.now();
    this.pace.record(now - call.startedAt, sizeOfValue(call.lease.work.value));
    // Handlers that never yield would starve the timer.
    this.giveBack(now);
    this.settle(call.lease, outcome);
    this.advance();
  }

  private settle(lease: Lease, outcome: Outcome): void {
    this.leases.settle(lease, outcome);
    this.freed();
  }
}
