import { Gaps } from '../core/gaps.js';
import type { EventStore, MemoryBudget } from '../core/memory-budget.js';
import type { SetProblems, Status } from '../core/status.js';
import { type Handler, HandlerQueue, type QueueOwner } from './handler-queue.js';
import type { Invoker } from './invoker.js';

/** All handlers' queues, which share the memory budget. */
export class Queues implements QueueOwner, EventStore {
  bytes = 0;
  readonly all: HandlerQueue[] = [];
  private readonly setProblem: SetProblems;
  private readonly overflow: Gaps;
  /** An overflow is over once the waiting events take no more than this. */
  private recoveredBytes: number | undefined;
  private readonly idleWaiters: (() => void)[] = [];

  constructor(
    readonly status: Status,
    readonly invoker: Invoker,
    private readonly budget: MemoryBudget,
  ) {
    this.setProblem = status.source('degraded');
    // Joined with the other gaps, that of a stuck handler would hold them back.
    this.overflow = new Gaps((gap) => status.reportGap(gap));
    budget.register(this);
  }

  get isIdle(): boolean {
    return this.all.every(({ running }) => running.size === 0);
  }

  create(handler: Handler): HandlerQueue {
    const queue = new HandlerQueue(handler, this);
    this.all.push(queue);
    return queue;
  }

  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.idleWaiters.push(resolve);
      this.finished();
    });
  }

  /** Gives up every waiting event and running call. */
  abandon(): void {
    for (const queue of this.all) {
      this.status.counters.dropped += queue.drop(Infinity);
      queue.running.abandon();
    }
    this.finished();
  }

  resized(bytes: number): void {
    this.bytes += bytes;
    this.budget.add(bytes);
  }

  finished(): void {
    if (this.recoveredBytes !== undefined && this.bytes <= this.recoveredBytes) {
      this.recoveredBytes = undefined;
      this.setProblem();
      this.overflow.close(this);
    }
    if (this.idleWaiters.length > 0 && this.isIdle) {
      for (const resolve of this.idleWaiters.splice(0)) resolve();
    }
  }

  shed(bytes: number): void {
    const isFirst = this.recoveredBytes === undefined;
    this.recoveredBytes = this.bytes / 2;
    const longest = this.all.reduce((a, b) => (b.waitingBytes > a.waitingBytes ? b : a));
    this.overflow.open(this, 'overflow', longest.waitingSince);
    this.status.counters.dropped += longest.drop(bytes, true);
    if (isFirst) this.setProblem('Handlers are too slow, and waiting events are dropped');
  }
}
