import type { EventEmitter2 } from '@nestjs/event-emitter';
import { EVENT_TYPES } from '../core/event-types.js';
import type { KeyEvent } from '../core/events.js';
import type { Status } from '../core/status.js';
import type { Invoker } from './invoker.js';

type Listener = (...args: unknown[]) => unknown;

export const ERROR_EVENT = 'keyspace-notifications.error';
export const STATUS_EVENT = 'keyspace-notifications.status';

/** One connection's bridge to the app's event emitter. Without an emitter it does nothing. */
export class NestEvents {
  /** How the Nest events of the connection's keys begin. */
  readonly prefix: string;
  private emitter: EventEmitter2 | undefined;
  private readonly names: Map<string, string>;
  /** Per Nest event, the listener through which the app's own emits reach the handlers. */
  private readonly consumers = new Map<string, Listener>();
  private readonly pending = new Set<Promise<unknown>>();

  constructor(
    connection: string | undefined,
    private readonly invoker: Invoker,
    private readonly status: Status,
  ) {
    this.prefix = connection ? `${connection}.keyspace.` : 'keyspace.';
    this.names = new Map(EVENT_TYPES.map((type) => [type, this.prefix + type]));
  }

  get isIdle(): boolean {
    return this.pending.size === 0;
  }

  /** The emitter exists only once Nest has made all providers. */
  connect(emitter: EventEmitter2): void {
    this.emitter = emitter;
  }

  /** Passes on what the app itself emits as these events of keys. */
  consume(types: Iterable<string>, take: (type: string, payload: unknown) => void): void {
    for (const type of types) {
      const consumer: Listener = (payload) => take(type, payload);
      this.consumers.set(this.prefix + type, consumer);
      this.emitter?.on(this.prefix + type, consumer);
    }
  }

  stopConsuming(): void {
    for (const [name, consumer] of this.consumers) this.emitter?.off(name, consumer);
  }

  emitKeyEvent(type: string, event: KeyEvent): void {
    this.emit(this.names.get(type) ?? this.prefix + type, event);
  }

  /** Unlike `emitter.emit()`, it lets no listener keep the event from the others. */
  emit(name: string, payload: unknown): void {
    const { emitter } = this;
    if (!emitter) return;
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

  /** Returns the function that removes the listeners of this connection's events added since. */
  rememberListeners(): () => void {
    const before = new Set(this.listeners().map(([, listener]) => listener));
    return () => {
      for (const [name, listener] of this.listeners()) {
        if (!before.has(listener)) this.emitter?.off(name, listener);
      }
    };
  }

  /** Resolves when the listeners that are running have ended. */
  async idle(): Promise<void> {
    while (!this.isIdle) await Promise.all(this.pending);
  }

  private listeners(): [name: string, listener: Listener][] {
    const isOurs = (name: string) =>
      name.startsWith(this.prefix) || name === ERROR_EVENT || name === STATUS_EVENT;
    const names = (this.emitter?.eventNames() ?? []).map(String).filter(isOurs);
    return names.flatMap((name) =>
      this.emitter!.listeners(name).map((listener): [string, Listener] => [name, listener]),
    );
  }

  private call(listener: Listener, name: string, args: unknown[]): void {
    const fail = (error: unknown) =>
      this.status.fail({ handler: name, error, event: args.at(-1), isFinal: true });
    try {
      // Wildcard listeners read the name from `this.event`.
      const emitter = Object.assign(this.emitter!, { event: name });
      const outcome = this.invoker.listener(() => listener.apply(emitter, args));
      if (!outcome) return;
      const ended: Promise<unknown> = outcome.catch(fail).then(() => this.pending.delete(ended));
      this.pending.add(ended);
    } catch (error) {
      fail(error);
    }
  }
}
