import type { DurableHandler } from '../core/durable.js';
import { Lanes } from '../core/batcher.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Ledger } from './ledger.js';
import { DONE, type Outcome, SETTLE, type Settlement } from './scripts/settle.js';

const BATCH_SIZE = 64;
const RETRY_MS = 50;

/** Deliveries that were claimed together. The token fences off a worker that has lost them. */
export interface Lease {
  bucket: number;
  token: string;
  /** Deliveries that have no outcome yet. */
  open: number;
  /** The outcomes that have not been sent. */
  outcomes: [id: string, outcome: Outcome][];
  /** When the last request that Redis granted was sent. */
  renewedAt: number;
  isQueued: boolean;
}

/** Keeps one group's leases alive, and records what became of their deliveries. */
export class Leases {
  private readonly held = new Set<Lease>();
  private readonly lanes = new Lanes<number, Lease>(BATCH_SIZE, (bucket, leases) =>
    this.flush(bucket, leases),
  );

  constructor(
    private readonly handler: DurableHandler,
    private readonly ledger: Ledger,
    private readonly life: Lifetime,
    private readonly lost: (lease: Lease, reason: string) => void,
  ) {
    const renewal = setInterval(() => {
      for (const lease of this.held) {
        if (!this.isHeld(lease, performance.now())) lost(lease, 'The lease has run out');
        this.report(lease);
      }
    }, handler.leaseMs / 3);
    life.onEnd(() => clearInterval(renewal));
  }

  open(bucket: number, token: string, claimedAt: number, size: number): Lease {
    const lease = {
      bucket,
      token,
      open: size,
      outcomes: [],
      renewedAt: claimedAt,
      isQueued: false,
    };
    this.held.add(lease);
    return lease;
  }

  isHeld(lease: Lease, now: number): boolean {
    return now - lease.renewedAt <= this.handler.leaseMs;
  }

  settle(lease: Lease, id: string, outcome: Outcome): void {
    lease.outcomes.push([id, outcome]);
    if (--lease.open === 0) this.held.delete(lease);
    this.report(lease);
  }

  flushed(): Promise<void> {
    return this.lanes.flushed();
  }

  private report(lease: Lease): void {
    if (!lease.isQueued) this.lanes.push(lease.bucket, lease);
    lease.isQueued = true;
  }

  private async flush(bucket: number, leases: Lease[]): Promise<void> {
    const { ledger, handler } = this;
    const mayAddWork = leases.some(({ outcomes }) =>
      outcomes.some(([, outcome]) => outcome !== DONE),
    );
    const settlements = leases.map(takeSettlement);
    for (let done = 0; done < leases.length && !this.life.ended;) {
      const args = [handler.leaseMs, JSON.stringify(settlements.slice(done))];
      const sentAt = performance.now();
      try {
        const outcome = await ledger.run(SETTLE, { bucket, groups: [handler.group], args });
        for (const isHeld of outcome.result) {
          const lease = leases[done++];
          lease.renewedAt = isHeld ? sentAt : -Infinity;
          if (!isHeld) this.lost(lease, 'The lease has moved to another instance');
        }
        if (mayAddWork) ledger.announceWork(outcome);
      } catch (error) {
        ledger.failed(error);
        await this.life.pause(RETRY_MS);
      }
    }
  }
}

function takeSettlement(lease: Lease): Settlement {
  const { token, open, outcomes } = lease;
  lease.outcomes = [];
  lease.isQueued = false;
  const isAllDone = open === 0 && outcomes.every(([, outcome]) => outcome === DONE);
  return isAllDone ? [token] : [token, Object.fromEntries(outcomes)];
}
