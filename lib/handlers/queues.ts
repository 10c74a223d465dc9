import type { HandlerFailure } from '../core/events.js';
import type { Reporter } from '../core/reporter.js';
import type { QueueStatus } from '../core/status.js';
import { type Handler, HandlerQueue, type QueueOwner } from './handler-queue.js';

const BUDGET_BYTES = 256 * 1024 * 1024;

type AnyQueue = Omit<HandlerQueue<never>, 'push'>;

/** All handlers' queues, and the memory budget that they share. */
export class Queues implements QueueOwner {
  dropped = 0;
  private readonly queues: AnyQueue[] = [];
  private bytes = 0;
  private overflowFrom: number | undefined;
  private idleWaiters: (() => void)[] = [];

  constructor(
    private readonly reporter: Pick<Reporter, 'failure' | 'gap' | 'changed'>,
    private readonly budgetBytes = BUDGET_BYTES,
  ) {}

  get isOverflowing(): boolean {
    return this.overflowFrom !== undefined;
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
    if (bytes > 0 && this.bytes > this.budgetBytes) this.shed();
  }

  finished(): void {
    if (this.overflowFrom !== undefined && this.bytes <= this.budgetBytes / 2) {
      const from = new Date(this.overflowFrom);
      this.overflowFrom = undefined;
      this.reporter.changed();
      this.reporter.gap({ reason: 'overflow', from, to: new Date() });
    }
    if (this.idleWaiters.length > 0 && this.queues.every((queue) => queue.isIdle)) {
      for (const resolve of this.idleWaiters.splice(0)) resolve();
    }
  }

  /** Frees a hundredth more than it must, so that the next event need not search again. */
  private shed(): void {
    const longest = this.queues.reduce((a, b) => (b.waitingBytes > a.waitingBytes ? b : a));
    this.overflowFrom = Math.min(this.overflowFrom ?? Infinity, longest.waitingSince);
    this.dropped += longest.drop(this.bytes - 0.99 * this.budgetBytes);
    this.reporter.changed();
  }
}
