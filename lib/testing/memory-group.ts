import { type Bytes, toBuffer, toText } from '../core/bytes.js';
import { Delivery, type DeliveryFacts } from '../core/delivery.js';
import {
  type DeadLetter,
  type DurableHandler,
  MAX_ERROR_LENGTH,
  retryDelay,
} from '../core/durable.js';
import { messageOf } from '../core/errors.js';
import type { ExpiredValue } from '../core/events.js';
import { matchAny, type Pattern } from '../core/pattern.js';
import type { HandlerQueue } from '../handlers/handler-queue.js';
import type { Queues } from '../handlers/queues.js';
import type { EngineContext } from '../engine/engine.js';
import type { ManualClock } from './manual-clock.js';

interface Expiry extends DeliveryFacts {
  value: ExpiredValue;
}

let lastId = 0;

/** Ids sort in the order of their expiries, and so do dead letters. */
function nextId(): string {
  return `expiry-${String(++lastId).padStart(8, '0')}`;
}

/** One durable group from the deadline on: calls, retries and dead letters. */
export class MemoryGroup {
  readonly dead = new Map<string, DeadLetter>();
  retrying = 0;
  private readonly due = new Set<Expiry>();
  /** Each running call, with the function that ends it as failed. */
  private readonly running = new Map<Delivery, (error: Error) => void>();
  private queue: HandlerQueue<Expiry> | undefined;

  constructor(
    private readonly patterns: readonly Pattern[],
    private readonly clock: ManualClock,
    private readonly context: EngineContext,
  ) {}

  get hasWorker(): boolean {
    return this.queue !== undefined;
  }

  get sources(): string[] {
    return this.patterns.map(({ source }) => source);
  }

  counts(): { due: number; running: number; dead: number } {
    return { due: this.due.size, running: this.running.size, dead: this.dead.size };
  }

  matches(key: Bytes): boolean {
    return matchAny(this.patterns, key) !== undefined;
  }

  work(handler: DurableHandler, queues: Queues): void {
    this.queue = queues.create({ ...handler, call: (expiry) => this.attempt(handler, expiry) });
    for (const expiry of this.due) this.queue.push(expiry.id, expiry);
  }

  stop(): void {
    this.queue = undefined;
  }

  abandon(): void {
    const reason = new Error('The app is shutting down');
    for (const [event, end] of this.running) {
      this.running.delete(event);
      end(reason);
    }
  }

  deliver(key: Bytes, deadline: number, value: ExpiredValue, id = nextId()): void {
    this.enqueue({ id, key, deadline, value, attempt: 1 });
  }

  private enqueue(expiry: Expiry): void {
    this.due.add(expiry);
    this.queue?.push(expiry.id, expiry);
  }

  private async attempt(handler: DurableHandler, expiry: Expiry): Promise<void> {
    // The queue must count this call as running before the handler can cause another.
    await Promise.resolve();
    if (!this.hasWorker) return;
    this.due.delete(expiry);
    const params = matchAny(handler.patterns, expiry.key)!;
    const value = handler.value ? expiry.value : undefined;
    const event = new Delivery(expiry, this.context.db, params, value);
    try {
      await this.call(handler, event);
    } catch (error) {
      if (this.running.has(event)) this.fail(handler, { ...expiry, value }, event, error);
    }
    this.running.delete(event);
  }

  /** A handler runs in real time, so its time-out does too. */
  private async call(handler: DurableHandler, event: Delivery): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    const aborted = new Promise((_resolve, reject) => {
      const abort = (reason: Error) => {
        reject(reason);
        Delivery.abort(event, reason);
      };
      const message = `The handler took longer than timeoutMs (${handler.timeoutMs})`;
      timer = setTimeout(() => abort(new Error(message)), handler.timeoutMs);
      this.running.set(event, abort);
    });
    try {
      await Promise.race([aborted, handler.call(event)]);
    } finally {
      clearTimeout(timer);
    }
  }

  private fail(handler: DurableHandler, expiry: Expiry, event: Delivery, error: unknown): void {
    const { id, key, deadline, value, attempt } = expiry;
    this.context.reporter.failure({
      handler: handler.name,
      error,
      event,
      isFinal: event.attempt >= handler.attempts,
    });
    if (attempt < handler.attempts) {
      this.retrying++;
      // Without jitter, so that a test knows when the retry comes.
      this.clock.after(retryDelay(handler.backoffMs, attempt, 0), () => {
        this.retrying--;
        this.enqueue({ ...expiry, attempt: attempt + 1 });
      });
      return;
    }
    this.dead.set(id, {
      id,
      key: toText(key),
      keyBuffer: toBuffer(key),
      expiredAt: new Date(deadline),
      value,
      attempts: attempt,
      error: messageOf(error).slice(0, MAX_ERROR_LENGTH),
    });
  }
}
