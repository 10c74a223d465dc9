import { Delivery } from '../core/delivery.js';
import { type DurableHandler, retryDelay } from '../core/durable.js';
import { messageOf } from '../core/errors.js';
import { matchAny } from '../core/pattern.js';
import { Lanes } from '../server/batcher.js';
import type { Lifetime } from '../server/lifetime.js';
import type { Ledger } from './ledger.js';
import type { StoredDelivery } from './records.js';
import { type Outcome, SETTLE, type Settlement } from './scripts/settle.js';

const BATCH_SIZE = 512;
const RETRY_MS = 50;
const MAX_ERROR_LENGTH = 1000;
const DONE: Outcome = ['done'];
const UNMATCHED: Outcome = ['unmatched', "No replica's pattern matches this key any more"];

/** Deliveries that were claimed together. The token fences off a worker that has lost them. */
interface Lease {
  bucket: number;
  token: string;
  /** Deliveries whose outcome Redis does not have yet. */
  unsettled: number;
  running: Set<Delivery>;
  /** When the last request that Redis granted was sent. */
  renewedAt: number;
  isRenewing?: boolean;
  timers?: Lifetime;
}

/** An outcome to record, or without one a renewal. */
interface Report {
  lease: Lease;
  id?: string;
  outcome?: Outcome;
}

/** Runs one group's claimed deliveries, keeps their leases alive, and records the outcomes. */
export class Leases {
  /** Calls of the handler that have neither ended nor timed out. */
  running = 0;
  private readonly open = new Set<Lease>();
  private readonly lanes = new Lanes<number, Report>(BATCH_SIZE, (bucket, reports) =>
    this.flush(bucket, reports),
  );

  constructor(
    private readonly handler: DurableHandler,
    private readonly ledger: Ledger,
    private readonly db: number,
    private readonly life: Lifetime,
    private readonly finished: () => void,
  ) {
    life.onEnd(() => {
      for (const lease of this.open) abort(lease, 'The app is shutting down');
    });
  }

  start(bucket: number, token: string, claimedAt: number, stored: StoredDelivery[]): void {
    // After a stall of this process the work is another replica's already.
    if (this.life.ended || performance.now() - claimedAt > this.handler.leaseMs) return;
    const running = new Set<Delivery>();
    const lease = { bucket, token, unsettled: stored.length, running, renewedAt: claimedAt };
    for (const delivery of stored) this.call(lease, delivery);
    if (running.size > 0) this.watch(lease);
  }

  flushed(): Promise<void> {
    return this.lanes.flushed();
  }

  private call(lease: Lease, stored: StoredDelivery): void {
    const { handler } = this;
    const { registry, reporter } = this.ledger;
    const params = matchAny(handler.patterns, stored.key);
    if (!params) return this.lanes.push(lease.bucket, { lease, id: stored.id, outcome: UNMATCHED });
    const event = new Delivery(stored, this.db, params, handler.value ? stored.value : undefined);
    if (stored.attempt === 1) reporter.lateness?.(registry.now() - stored.deadline, handler.group);
    this.running++;
    lease.running.add(event);
    try {
      Promise.resolve(handler.call(event)).then(
        () => this.end(lease, event, DONE),
        (error: unknown) => this.fail(lease, event, error),
      );
    } catch (error) {
      this.fail(lease, event, error);
    }
  }

  private fail(lease: Lease, event: Delivery, error: unknown): void {
    if (!lease.running.has(event)) return;
    const { name, attempts, backoffMs } = this.handler;
    this.ledger.reporter.failure({ handler: name, error, event });
    // The round trip through a Buffer mends half a surrogate pair, which Redis's JSON refuses.
    const text = Buffer.from(messageOf(error).slice(0, MAX_ERROR_LENGTH)).toString();
    const isLast = event.attempt >= attempts;
    this.end(
      lease,
      event,
      isLast ? ['failed', text] : ['retry', retryDelay(backoffMs, event.attempt)],
    );
  }

  private end(lease: Lease, event: Delivery, outcome: Outcome): void {
    if (!lease.running.delete(event)) return;
    if (lease.running.size === 0) lease.timers?.end();
    this.running--;
    this.finished();
    this.lanes.push(lease.bucket, { lease, id: event.id, outcome });
  }

  private watch(lease: Lease): void {
    const { leaseMs, timeoutMs } = this.handler;
    const renewal = setInterval(() => {
      if (performance.now() - lease.renewedAt > leaseMs) abort(lease, 'The lease has run out');
      if (!lease.isRenewing) this.lanes.push(lease.bucket, { lease });
      lease.isRenewing = true;
    }, leaseMs / 3);
    const timeout = setTimeout(() => {
      const error = abort(lease, `The handler took longer than timeoutMs (${timeoutMs})`);
      for (const event of lease.running) this.fail(lease, event, error);
    }, timeoutMs);
    this.open.add(lease);
    lease.timers = this.life.child();
    lease.timers.onEnd(() => {
      clearInterval(renewal);
      clearTimeout(timeout);
      this.open.delete(lease);
    });
  }

  private async flush(bucket: number, reports: Report[]): Promise<void> {
    const byLease = new Map<Lease, Report[]>();
    for (const report of reports) {
      if (!byLease.has(report.lease)) byLease.set(report.lease, []);
      if (report.outcome) byLease.get(report.lease)!.push(report);
    }
    const { ledger, handler } = this;
    for (let rest = [...byLease]; rest.length > 0 && !this.life.ended;) {
      const args = [handler.leaseMs, JSON.stringify(rest.map(settlementOf))];
      const sentAt = performance.now();
      try {
        const outcome = await ledger.run(SETTLE, { bucket, groups: [handler.group], args });
        outcome.result.forEach((isHeld, index) => {
          const [lease, settled] = rest[index];
          lease.unsettled -= settled.length;
          lease.isRenewing = false;
          if (isHeld) lease.renewedAt = sentAt;
          else abort(lease, 'The lease has moved to another replica');
        });
        rest = rest.slice(outcome.result.length);
        if (reports.some((report) => report.outcome?.[0] === 'retry')) ledger.announceWork(outcome);
      } catch (error) {
        ledger.failed(error);
        await this.life.pause(RETRY_MS);
      }
    }
  }
}

function settlementOf([lease, reports]: [Lease, Report[]]): Settlement {
  const isAllDone = reports.length === lease.unsettled && reports.every((r) => r.outcome === DONE);
  if (isAllDone) return [lease.token];
  return [lease.token, Object.fromEntries(reports.map(({ id, outcome }) => [id, outcome]))];
}

function abort(lease: Lease, message: string): Error {
  const reason = new Error(message);
  for (const event of lease.running) Delivery.abort(event, reason);
  return reason;
}
