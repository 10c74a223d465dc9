import type { Lifetime } from '../../core/lifetime.js';
import type { Outcome, Work, WorkQueue } from '../store.js';

/** Claimed work, until it has an outcome. */
export interface Lease {
  work: Work;
  /** When the last request that the store granted was sent, as `performance.now()` gives it. */
  renewedAt: number;
  isRenewing: boolean;
}

/** Keeps one worker's leases alive. */
export class Leases {
  private readonly held = new Set<Lease>();
  /** It runs only while a lease is held. */
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly queue: WorkQueue,
    private readonly leaseMs: number,
    life: Lifetime,
    private readonly lost: (lease: Lease, reason: string) => void,
  ) {
    life.onEnd(() => clearInterval(this.timer));
  }

  open(work: Work, claimedAt: number): Lease {
    const lease = { work, renewedAt: claimedAt, isRenewing: false };
    this.held.add(lease);
    this.timer ??= setInterval(() => this.renewAll(), this.leaseMs / 4);
    return lease;
  }

  isHeld(lease: Lease, now: number): boolean {
    return now - lease.renewedAt <= this.leaseMs;
  }

  settle(lease: Lease, outcome: Outcome): void {
    this.held.delete(lease);
    this.queue.settle(lease.work, outcome);
    if (this.held.size > 0) return;
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private renewAll(): void {
    const now = performance.now();
    for (const lease of this.held) {
      if (!this.isHeld(lease, now)) this.lost(lease, 'The lease has run out');
      // Most work is done long before its lease needs it.
      if (!lease.isRenewing && now - lease.renewedAt > this.leaseMs / 8)
        void this.renew(lease, now);
    }
  }

  private async renew(lease: Lease, sentAt: number): Promise<void> {
    lease.isRenewing = true;
    const isOurs = await this.queue.renew(lease.work);
    lease.isRenewing = false;
    if (isOurs) lease.renewedAt = sentAt;
    if (isOurs !== false || !this.held.delete(lease)) return;
    lease.renewedAt = -Infinity;
    this.lost(lease, 'The lease has moved to another instance');
  }
}
