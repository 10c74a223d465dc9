import type { HandlerFailure } from '../core/events.js';
import type { EventStore, MemoryBudget } from '../core/memory-budget.js';
import type { Reporter } from '../core/reporter.js';
import type { QueueStatus } from '../core/status.js';
import { type Handler, HandlerQueue, type QueueOwner } from './handler-queue.js';

type AnyQueue = Omit<HandlerQueue<never>, 'push'>;

/** All handlers' queues, which share the memory budget. */
export class Queues implements QueueOwner, EventStore {
  dropped = 0;
  bytes = 0;
  private readonly queues: AnyQueue[] = [];
  /** An overflow is over once the waiting events take no more than this. */
  private recoveredBytes = 0;
  private overflowFrom: number | undefined;
  private idleWaiters: (() => void)[] = [];

  constructor(
    private readonly reporter: Pick<Reporter, 'failure' | 'gap' | 'changed'>,
    private readonly budget: MemoryBudget,
  ) {
    budget.register(this);
  }

  get isOverflowing(): boolean {
    return this.overflowFrom !== undefined;
  }

  get isIdle(): boolean {
    return this.queues.every((queue) => queue.isIdle);
  }

  create<Event>(handler: Handler<Event>): HandlerQueue<Event> {
    const queue = new HandlerQueue(handler, this);
    this.queues.push(queue);
    return queue;
  }

  status(): QueueStatus[] {
    return this.queues.map((queue) => queue.status());
  }

  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.idleWaiters.push(resolve);
      this.finished();
    });
  }

  /** Gives up every waiting event, and returns their number. */
  abandon(): number {
    this.overflowFrom = undefined;
    const events = this.queues.reduce((sum, queue) => sum + queue.drop(Infinity), 0);
    this.dropped += events;
    return events;
  }

  failure(failure: HandlerFailure): void {
    this.reporter.failure(failure);
  }

  resized(bytes: number): void {
    this.bytes += bytes;
    this.budget.add(bytes);
  }

  finished(): void {
    if (this.overflowFrom !== undefined && this.bytes <= this.recoveredBytes) {
      const from = new Date(this.overflowFrom);
      this.overflowFrom = undefined;
      this.reporter.changed();
      this.reporter.gap({ reason: 'overflow', from, to: new Date() });
    }
    if (this.idleWaiters.length > 0 && this.isIdle) {
      for (const resolve of this.idleWaiters.splice(0)) resolve();
    }
  }

  shed(bytes: number): void {
    this.recoveredBytes = this.bytes / 2;
    const longest = this.queues.reduce((a, b) => (b.waitingBytes > a.waitingBytes ? b : a));
    this.overflowFrom = Math.min(this.overflowFrom ?? Infinity, longest.waitingSince);
    this.dropped += longest.drop(bytes, true);
    this.reporter.changed();
  }
}
