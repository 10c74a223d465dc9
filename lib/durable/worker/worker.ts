import type { DurableHandler } from '../../core/durable.js';
import type { QueueStatus } from '../../core/keyspace-status.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Consumer, Store, Work, WorkQueue } from '../store.js';
import { type CallContext, Calls } from './calls.js';
import { afterLoss, CRASHED } from './outcomes.js';

const MAX_CLAIM = 256;

export interface WorkerContext extends CallContext {
  store: Store;
  /** Ends when no more work may be claimed. */
  intake: Lifetime;
  /** Runs the task once the code that is running now has ended. */
  defer(task: () => void): void;
}

type Mutex = (task: () => Promise<void>) => Promise<void>;

/** Starts a worker for each of a process's groups. */
export function startWorkers(
  handlers: readonly DurableHandler[],
  context: WorkerContext,
): Worker[] {
  // Two groups' suspects never run together, or a crash could not tell them apart.
  let last = Promise.resolve();
  const exclusively: Mutex = (task) => (last = last.then(task));
  return handlers.map((handler) => new Worker(handler, context, exclusively));
}

/** Claims a group's due work, at the pace at which the handler gets through it. */
export class Worker implements Consumer {
  private readonly queue: WorkQueue;
  private readonly calls: Calls;
  /** By id, work that was running in a process that died. Each runs alone, to find the culprit. */
  private readonly suspects = new Map<string, Work>();
  private isIsolating = false;
  private claiming = 0;
  private isScheduled = false;
  private readonly waiters: (() => void)[] = [];

  constructor(
    private readonly handler: DurableHandler,
    private readonly context: WorkerContext,
    private readonly exclusively: Mutex,
  ) {
    this.queue = context.store.queueOf(handler, this, context.intake);
    this.calls = new Calls(handler, this.queue, context, () => this.wake());
    this.wake();
  }

  /** Whether nothing runs, and nothing is known to be due. */
  get isIdle(): boolean {
    return this.busy === 0 && (this.context.intake.ended || !this.queue.isDue);
  }

  status(): QueueStatus {
    const { waitingCount: waiting, runningCount: running } = this.calls;
    return { handler: this.handler.name, waiting, running };
  }

  /** Resolves when the worker is idle, and the store knows what became of its work. */
  async drained(): Promise<void> {
    await this.until(() => this.isIdle);
    await this.queue.flushed();
  }

  /** Waits out the current tick, so that slots which free up together are filled in one claim. */
  wake(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    this.context.defer(() => {
      this.isScheduled = false;
      for (const resolve of this.waiters.splice(0)) resolve();
      if (!this.context.intake.ended && !this.isIsolating) this.fill();
    });
  }

  claimed(claimed: Work[], since: number): void {
    const isCulprit = (work: Work) => work.losses > 0 && afterLoss(this.handler, work) === 'dead';
    for (const work of claimed.filter(isCulprit)) this.queue.settle(work, CRASHED);
    this.calls.add(
      claimed.filter((work) => !isCulprit(work)),
      since,
    );
  }

  lost(work: Work): void {
    if (this.context.intake.ended) return;
    if (afterLoss(this.handler, work) !== 'alone') {
      void this.reserving(1, this.queue.reclaim(work));
    } else if (!this.suspects.has(work.id)) {
      this.suspects.set(work.id, work);
      if (this.suspects.size === 1) void this.isolateSuspects();
    }
  }

  private get busy(): number {
    return this.claiming + this.calls.waitingCount + this.calls.runningCount;
  }

  private async until(condition: () => boolean): Promise<void> {
    while (!condition()) await new Promise<void>((resolve) => this.waiters.push(resolve));
  }

  private fill(): void {
    const { queue } = this;
    const ahead = this.calls.ahead(queue.latencyMs);
    const free = this.handler.concurrency + ahead - this.busy;
    // While work is at hand, a claim waits until it is worth its round trips.
    if (free <= ahead / 4 || !queue.isDue) return;
    const limit = Math.min(free, MAX_CLAIM);
    void this.reserving(limit, queue.claim(limit));
    this.wake();
  }

  private async reserving(slots: number, claim: Promise<void>): Promise<void> {
    this.claiming += slots;
    await claim;
    this.claiming -= slots;
    this.wake();
  }

  /** While it waits for another group's suspect, the group's other work goes on. */
  private async isolateSuspects(): Promise<void> {
    for (const work of this.suspects.values()) {
      await this.exclusively(() => this.runAlone(work));
      this.suspects.delete(work.id);
    }
  }

  private async runAlone(work: Work): Promise<void> {
    const { intake } = this.context;
    this.isIsolating = true;
    // One long call must not hold up the whole group.
    await intake.within(
      this.handler.leaseMs,
      this.until(() => this.busy === 0),
    );
    await this.until(() => this.busy < this.handler.concurrency);
    await this.queue.flushed();
    if (!intake.ended) await this.reserving(1, this.queue.reclaim(work));
    await this.until(() => !this.calls.isRunning(work.id));
    await this.queue.flushed();
    this.isIsolating = false;
    this.wake();
  }
}
