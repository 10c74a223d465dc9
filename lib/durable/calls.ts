import Denque from 'denque';
import { Delivery } from '../core/delivery.js';
import { type DurableHandler, MAX_ERROR_LENGTH, retryDelay } from '../core/durable.js';
import { messageOf } from '../core/errors.js';
import { matchAny } from '../core/pattern.js';
import type { Lifetime } from '../core/lifetime.js';
import { type Lease, Leases } from './leases.js';
import type { Ledger } from './ledger.js';
import type { StoredDelivery } from './records.js';
import { HOLD_MS } from './scripts/offer.js';
import { DONE, type Outcome } from './scripts/settle.js';

const RETURNED: Outcome = ['returned'];
const UNMATCHED: Outcome = ['unmatched', "No instance's pattern matches this key any more"];

interface Claimed {
  lease: Lease;
  stored: StoredDelivery;
  waitsUntil: number;
}

interface Call {
  lease: Lease;
  event: Delivery;
  startedAt: number;
}

/** Calls one group's handler with claimed deliveries, up to `concurrency` at once. */
export class Calls {
  /** How many calls have ended so far. */
  finished = 0;
  readonly leases: Leases;
  private readonly waiting = new Denque<Claimed>();
  /** Oldest first, so that one timer serves all their time-outs. */
  private readonly running = new Set<Call>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly handler: DurableHandler,
    private readonly ledger: Ledger,
    private readonly db: number,
    private readonly life: Lifetime,
    private readonly freed: () => void,
  ) {
    this.leases = new Leases(handler, ledger, life, (lease, reason) => {
      for (const call of this.running) if (call.lease === lease) abort(call, reason);
    });
    life.onEnd(() => {
      clearTimeout(this.timer);
      for (const call of this.running) abort(call, 'The app is shutting down');
    });
  }

  get waitingCount(): number {
    return this.waiting.length;
  }

  get runningCount(): number {
    return this.running.size;
  }

  /** What was claimed ahead goes back to the ledger unless a slot soon comes free. */
  add(lease: Lease, deliveries: StoredDelivery[]): void {
    const waitsUntil = performance.now() + HOLD_MS;
    for (const stored of deliveries) this.waiting.push({ lease, stored, waitsUntil });
    this.advance();
    if (this.waiting.isEmpty()) return;
    void this.life.pause(HOLD_MS).then(() => this.giveBack(waitsUntil));
  }

  private giveBack(time: number): void {
    while ((this.waiting.peekFront()?.waitsUntil ?? Infinity) <= time) {
      const { lease, stored } = this.waiting.shift()!;
      this.leases.settle(lease, stored.id, RETURNED);
      this.freed();
    }
  }

  private advance(): void {
    const { waiting, running, handler, life } = this;
    while (running.size < handler.concurrency && !waiting.isEmpty() && !life.ended) {
      const { lease, stored } = waiting.shift()!;
      this.start(lease, stored);
    }
  }

  private start(lease: Lease, stored: StoredDelivery): void {
    const { handler, leases } = this;
    const { registry, reporter } = this.ledger;
    const startedAt = performance.now();
    // After a stall of this process the work may be another instance's already.
    if (!leases.isHeld(lease, startedAt)) return leases.settle(lease, stored.id, RETURNED);
    const params = matchAny(handler.patterns, stored.key);
    if (!params) return leases.settle(lease, stored.id, UNMATCHED);
    const event = new Delivery(stored, this.db, params, handler.value ? stored.value : undefined);
    if (stored.attempt === 1) reporter.lateness?.(registry.now() - stored.deadline, handler.group);
    const call = { lease, event, startedAt };
    this.running.add(call);
    this.timer ??= setTimeout(() => this.failOverdue(), handler.timeoutMs);
    let result: Promise<unknown>;
    try {
      result = Promise.resolve(handler.call(event));
    } catch (error) {
      result = Promise.reject(error);
    }
    result.then(
      () => this.end(call, DONE),
      (error: unknown) => this.fail(call, error),
    );
  }

  private failOverdue(): void {
    const { timeoutMs } = this.handler;
    const now = performance.now();
    for (const call of this.running) {
      const left = call.startedAt + timeoutMs - now;
      if (left > 0) return void (this.timer = setTimeout(() => this.failOverdue(), left));
      this.fail(call, abort(call, `The handler took longer than timeoutMs (${timeoutMs})`));
    }
    this.timer = undefined;
  }

  private fail(call: Call, error: unknown): void {
    if (!this.running.has(call)) return;
    const { name, attempts, backoffMs } = this.handler;
    const { event } = call;
    this.ledger.reporter.failure({
      handler: name,
      error,
      event,
      isFinal: event.attempt >= attempts,
    });
    // The round trip through a Buffer mends half a surrogate pair, which Redis's JSON refuses.
    const text = Buffer.from(messageOf(error).slice(0, MAX_ERROR_LENGTH)).toString();
    const isLast = event.attempt >= attempts;
    this.end(call, isLast ? ['failed', text] : ['retry', retryDelay(backoffMs, event.attempt)]);
  }

  private end(call: Call, outcome: Outcome): void {
    if (!this.running.delete(call)) return;
    this.finished++;
    this.freed();
    // Handlers that never yield would starve the timer.
    this.giveBack(performance.now());
    this.leases.settle(call.lease, call.event.id, outcome);
    this.advance();
  }
}

function abort({ event }: Call, message: string): Error {
  const reason = new Error(message);
  Delivery.abort(event, reason);
  return reason;
}
