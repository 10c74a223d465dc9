import { setImmediate } from 'node:timers/promises';
import type { Bytes } from '../core/bytes.js';
import type { DurableHandler } from '../core/durable.js';
import type { QueueStatus } from '../core/status.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Adoption } from './adoption.js';
import { Calls } from './calls.js';
import type { Lease } from './leases.js';
import type { Ledger } from './ledger.js';
import { type Offer, Offers } from './offers.js';
import { decodeDeliveries } from './records.js';
import { CLAIM } from './scripts/claim.js';

const MAX_BATCH = 256;
const MAX_AHEAD = 2 * MAX_BATCH;
/** Offers are fetched ahead only for what the handler got through in this time. */
const PACE_WINDOW_MS = 20;
/** A crash costs every claimed delivery an attempt, so only what starts this soon is claimed. */
const CLAIM_AHEAD_MS = 5;

export interface WorkerContext {
  ledger: Ledger;
  db: number;
  /** Ends when no more work may be claimed. */
  intake: Lifetime;
  /** Ends when running work is given up. */
  life: Lifetime;
  /** Runs tasks one after another, across all of the process's groups. */
  takeTurn: (task: () => Promise<void>) => Promise<void>;
}

/** Claims a group's due work, at the pace at which the handler gets through it. */
export class Worker {
  private readonly offers: Offers;
  private readonly calls: Calls;
  /** Members that were running in a process that died. Each runs alone, to find the culprit. */
  private readonly suspects: Offer[] = [];
  private isIsolating = false;
  private claiming = 0;
  private turn = Promise.resolve();
  private isScheduled = false;
  private pace = { since: 0, finishedThen: 0, before: 0 };
  private waiters: (() => void)[] = [];

  constructor(
    private readonly handler: DurableHandler,
    private readonly adoption: Adoption | undefined,
    private readonly context: WorkerContext,
  ) {
    const { ledger, db, intake, life } = context;
    this.offers = new Offers(handler, ledger, intake, () => this.wake());
    this.calls = new Calls(handler, ledger, db, life, () => this.wake());
    this.wake();
  }

  status(): QueueStatus {
    const waiting = this.offers.size + this.calls.waitingCount;
    return { handler: this.handler.name, waiting, running: this.calls.runningCount };
  }

  /** Resolves when nothing runs, and Redis knows what became of it. */
  async drained(): Promise<void> {
    await this.until(() => this.busy === 0);
    await this.calls.leases.flushed();
  }

  private get busy(): number {
    return this.claiming + this.calls.waitingCount + this.calls.runningCount;
  }

  private async until(condition: () => boolean): Promise<void> {
    while (!condition()) await new Promise<void>((resolve) => this.waiters.push(resolve));
  }

  /** Waits out the current tick, so that slots which free up together are filled in one claim. */
  private wake(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    process.nextTick(() => {
      this.isScheduled = false;
      for (const resolve of this.waiters.splice(0)) resolve();
      if (!this.context.intake.ended && !this.isIsolating) this.fill();
    });
  }

  private fill(): void {
    if (this.suspects.length > 0) return void this.isolate();
    const { concurrency } = this.handler;
    const pace = this.recentlyFinished();
    const startsSoon = Math.floor((pace * CLAIM_AHEAD_MS) / PACE_WINDOW_MS);
    const capacity = Math.max(concurrency, Math.min(startsSoon, MAX_AHEAD));
    const free = () => Math.max(0, capacity - this.busy);
    while (free() > 0 && this.offers.size > 0) {
      void this.claim(this.offers.shift(Math.min(free(), MAX_BATCH)), false);
    }
    const ahead = Math.min(pace, MAX_AHEAD);
    const lacking = free() + ahead - this.offers.size;
    this.offers.fetch(lacking > ahead / 2 ? Math.min(lacking, MAX_AHEAD) : 0);
  }

  private recentlyFinished(): number {
    const now = performance.now();
    const { finished } = this.calls;
    const { since, finishedThen } = this.pace;
    if (now - since > PACE_WINDOW_MS) {
      const before = Math.floor(((finished - finishedThen) * PACE_WINDOW_MS) / (now - since));
      this.pace = { since: now, finishedThen: finished, before };
    }
    return Math.max(this.pace.before, finished - this.pace.finishedThen);
  }

  private async isolate(): Promise<void> {
    const { intake, takeTurn } = this.context;
    this.isIsolating = true;
    // One long call must not hold up the whole group.
    await intake.within(this.handler.leaseMs, this.drained());
    await this.until(() => this.busy < this.handler.concurrency);
    await takeTurn(async () => {
      const lease = intake.ended ? undefined : await this.claim(this.suspects.shift()!, true);
      await this.until(() => !lease?.open);
      await this.calls.leases.flushed();
    });
    this.isIsolating = false;
    this.wake();
  }

  private async claim(
    { bucket, members: offered }: Offer,
    isAlone: boolean,
  ): Promise<Lease | undefined> {
    const { ledger } = this.context;
    const { group, leaseMs, attempts, watch } = this.handler;
    const base = ledger.layout.base(bucket);
    const keyOf = (member: Bytes) => ledger.layout.keyOfMember(base, member);
    const members = offered.filter(
      (member) => member.startsWith(base) || !this.adoption?.isBeingDeleted(keyOf(member)),
    );
    if (members.length === 0) return undefined;
    let lease: Lease | undefined;
    this.claiming += members.length;
    try {
      const args = [leaseMs, attempts, Number(watch), Number(isAlone)];
      const claimedAt = performance.now();
      const outcome = await ledger.run(CLAIM, { bucket, groups: [group], keys: members, args });
      // Each large batch gets a turn of its own, so Redis fills one while the handler has the other.
      if (members.length > MAX_BATCH / 4) this.turn = setImmediate();
      await this.turn;
      const [visited, blob, alive, suspects] = outcome.result;
      this.offers.unshift({ bucket, members: members.slice(visited) });
      for (const index of alive) this.adoption?.recheck(keyOf(members[index]));
      for (const index of suspects) this.suspects.push({ bucket, members: [members[index]] });
      const deliveries = decodeDeliveries(blob, ledger.layout.namespace.keyPrefix.length);
      if (deliveries.length > 0) {
        lease = this.calls.leases.open(bucket, outcome.nonce, claimedAt, deliveries.length);
        this.calls.add(lease, deliveries);
      }
    } catch (error) {
      // The offer lapses, or the lease does, and the members come up again.
      ledger.failed(error);
    }
    this.claiming -= members.length;
    // The handlers that are already done report in this tick; one claim then refills for all.
    queueMicrotask(() => this.wake());
    return lease;
  }
}
