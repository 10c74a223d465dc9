import Denque from 'denque';
import type { Bytes } from '../core/bytes.js';
import type { HandlerFailure } from '../core/events.js';
import type { QueueStatus } from '../core/status.js';
import type { Turn } from '../core/turn.js';

export interface Handler<Event> {
  name: string;
  concurrency: number;
  call(event: Event): unknown;
}

export interface QueueOwner {
  /** The memory that waiting events take has changed by this much. */
  resized(bytes: number): void;
  failure(failure: HandlerFailure): void;
  /** A call that took time has ended. */
  finished(): void;
}

interface Waiting<Event> {
  key: Bytes;
  event: Event;
  bytes: number;
  turn: Turn | undefined;
}

/** An event object, its Buffer and its place in a queue, besides the key's own bytes. */
const EVENT_OVERHEAD_BYTES = 400;

/** Calls one handler: up to `concurrency` keys at once, each key's events in order. */
export class HandlerQueue<Event> {
  waiting = 0;
  waitingBytes = 0;
  /** When the queue was last empty: no waiting event is older. */
  waitingSince = 0;
  private readonly line = new Denque<Waiting<Event>>();
  /** The keys being handled, each with the events that wait for that call alone. */
  private readonly running = new Map<Bytes, Denque<Waiting<Event>> | undefined>();
  /** A handler can emit an event for itself before its key is among the running ones. */
  private isCalling = false;

  constructor(
    private readonly handler: Handler<Event>,
    private readonly owner: QueueOwner,
  ) {}

  get isIdle(): boolean {
    return this.running.size === 0;
  }

  status(): QueueStatus {
    return { handler: this.handler.name, waiting: this.waiting, running: this.running.size };
  }

  push(key: Bytes, event: Event, extraBytes = 0, turn?: Turn): void {
    const { size } = this.running;
    const isFree = size === 0 || (size < this.handler.concurrency && !this.running.has(key));
    if (isFree && !this.isCalling) {
      this.call(key, event, turn, undefined);
      if (this.waiting > 0) this.advance();
      return;
    }
    if (this.waiting === 0) this.waitingSince = Date.now();
    const bytes = EVENT_OVERHEAD_BYTES + 2 * key.length + extraBytes;
    this.line.push({ key, event, bytes, turn });
    if (!this.isCalling) this.advance();
    this.count(1, bytes);
  }

  /**
   * Gives up the newest waiting events, worth at least `bytes`, and returns their number. Unless
   * that `isFinal`, another instance may redo those of a shared group.
   */
  drop(bytes: number, isFinal = false): number {
    let [events, freed] = [0, 0];
    const behindKeys = [...this.running.values()].filter((queue) => queue !== undefined);
    for (const queue of [this.line, ...behindKeys].sort((a, b) => b.length - a.length)) {
      for (; freed < bytes && queue.length > 0; events++) {
        const dropped = queue.pop()!;
        freed += dropped.bytes;
        if (isFinal) dropped.turn?.end();
      }
    }
    this.count(-events, -freed);
    return events;
  }

  /** A handler that returns no promise has finished, and leaves no trace here. */
  private call(
    key: Bytes,
    event: Event,
    turn: Turn | undefined,
    behind: Denque<Waiting<Event>> | undefined,
  ): boolean {
    if (turn?.begin() === false) return false;
    this.isCalling = true;
    try {
      const result = this.handler.call(event) as PromiseLike<unknown> | undefined;
      if (typeof result?.then === 'function') {
        this.running.set(key, behind);
        Promise.resolve(result).then(
          () => this.finish(key, turn),
          (error: unknown) => {
            this.owner.failure({ handler: this.handler.name, error, event, isFinal: true });
            this.finish(key, turn);
          },
        );
        return true;
      }
    } catch (error) {
      this.owner.failure({ handler: this.handler.name, error, event, isFinal: true });
    } finally {
      this.isCalling = false;
    }
    turn?.end();
    return false;
  }

  private finish(key: Bytes, turn: Turn | undefined): void {
    turn?.end();
    const behind = this.waiting > 0 ? this.running.get(key) : undefined;
    this.running.delete(key);
    while (behind?.length && !this.start(behind.shift()!, behind));
    this.advance();
    this.owner.finished();
  }

  private advance(): void {
    while (this.running.size < this.handler.concurrency && !this.line.isEmpty()) {
      const next = this.line.shift()!;
      if (!this.running.has(next.key)) {
        this.start(next, undefined);
        continue;
      }
      const behind = this.running.get(next.key) ?? new Denque();
      behind.push(next);
      this.running.set(next.key, behind);
    }
  }

  private start(next: Waiting<Event>, behind: Denque<Waiting<Event>> | undefined): boolean {
    const isRunning = this.call(next.key, next.event, next.turn, behind);
    this.count(-1, -next.bytes);
    return isRunning;
  }

  private count(events: number, bytes: number): void {
    this.waiting += events;
    this.waitingBytes += bytes;
    this.owner.resized(bytes);
  }
}
