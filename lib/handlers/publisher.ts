import { EventEmitter2 } from '@nestjs/event-emitter';
import { Subject } from 'rxjs';
import { type Bytes, toBytes } from '../core/bytes.js';
import { EVENT_TYPES } from '../core/event-types.js';
import { type HandlerFailure, type KeyEvent, keyEvent } from '../core/events.js';
import type { Interest } from '../core/interest.js';
import type { HandlerQueue } from './handler-queue.js';
import type { Invoker } from './invoker.js';
import { Router } from './router.js';
import { EVENT_PREFIX } from './interests.js';

type Listener = (...args: unknown[]) => unknown;

/** Republishes notifications as Nest events, and feeds the handlers' queues from them. */
export class Publisher {
  /** The app's, once boot has found one. */
  emitter: EventEmitter2 = new EventEmitter2();
  readonly stream = new Subject<KeyEvent>();
  readonly router = new Router();
  private readonly names = new Map(EVENT_TYPES.map((type) => [type, EVENT_PREFIX + type]));
  /** Per Nest event, the listener through which the app's own emits reach the handlers. */
  private readonly consumers = new Map<string, Listener>();
  private readonly pending = new Set<Promise<unknown>>();

  constructor(
    private readonly db: number,
    private readonly invoker: Invoker,
    private readonly failed: (failure: HandlerFailure) => void,
  ) {}

  route(interest: Interest, queue?: HandlerQueue<KeyEvent>): void {
    this.router.add(interest, queue);
    if (!queue) return;
    for (const type of [...interest.named, ...EVENT_TYPES.filter((t) => interest.takes(t))]) {
      const name = EVENT_PREFIX + type;
      if (this.consumers.has(name)) continue;
      const consumer: Listener = (event) => this.consume(type, event as Partial<KeyEvent>);
      this.consumers.set(name, consumer);
      this.emitter.on(name, consumer);
    }
  }

  /** Returns whether anybody wanted the event. */
  publish(db: number, type: string, key: Bytes, fields?: string[], skipsShared = false): boolean {
    const matches = this.router.find(db, type, key);
    if (matches.length === 0) return false;
    const event = keyEvent(db, type, key, fields);
    this.router.deliver(matches, key, event, skipsShared);
    this.emit(this.names.get(type) ?? EVENT_PREFIX + type, event);
    if (this.stream.observed) this.stream.next(event);
    return true;
  }

  /** Unlike `emitter.emit()`, it lets no listener keep the event from the others. */
  emit(name: string, payload: unknown): void {
    const { emitter } = this;
    const listeners = emitter.listeners(name);
    const consumer = this.consumers.get(name);
    if (emitter.listenersAny().length > 0) {
      for (const listener of emitter.listenersAny().slice())
        this.call(listener, name, [name, payload]);
    }
    if (listeners.length === 1 && listeners[0] === consumer) return;
    for (const listener of listeners.slice()) {
      if (listener !== consumer) this.call(listener, name, [payload]);
    }
  }

  /** Resolves when the listeners that are running have ended. */
  async idle(): Promise<void> {
    while (this.pending.size > 0) await Promise.all(this.pending);
  }

  stopConsuming(): void {
    for (const [name, consumer] of this.consumers) this.emitter.off(name, consumer);
  }

  private consume(type: string, emitted: Partial<KeyEvent> | undefined): void {
    const source = emitted?.keyBuffer ?? emitted?.key;
    if (typeof source !== 'string' && !Buffer.isBuffer(source)) return;
    const [db, key] = [emitted?.db ?? this.db, toBytes(source)];
    const event = { ...emitted, ...keyEvent(db, type, key) };
    this.router.deliver(this.router.find(db, type, key), key, event);
  }

  private call(listener: Listener, name: string, args: unknown[]): void {
    const fail = (error: unknown) =>
      this.failed({ handler: name, error, event: args.at(-1), isFinal: true });
    try {
      // Wildcard listeners read the name from `this.event`.
      const result = this.invoker.listener(() =>
        listener.apply(Object.assign(this.emitter, { event: name }), args),
      );
      if (!result) return;
      const ended: Promise<unknown> = result.catch(fail).then(() => this.pending.delete(ended));
      this.pending.add(ended);
    } catch (error) {
      fail(error);
    }
  }
}
