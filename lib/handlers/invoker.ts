import { setMaxListeners } from 'node:events';
import { fromEvent, isObservable, lastValueFrom, map, Observable, takeUntil } from 'rxjs';
import { inFreshContext } from '../core/context.js';
import type { Around, HandlerCall } from '../core/dispatch.js';
import type { DurableHandler } from '../core/durable.js';
import type { DurableExpiry, DurableReminder } from '../core/events.js';
import { abort, type Abortable, signalOf } from '../core/running-calls.js';
import { type StandardSchema, validate } from '../core/schema.js';

type Event = HandlerCall['event'];
type Method = { name: string; call: (event: Event) => unknown };

/** A durable handler as the app has declared it. */
export type DeclaredGroup = DurableHandler & { call: Method['call']; schema?: StandardSchema };

/** `undefined` means that the call has ended already, which spares it a promise. */
export type Outcome = Promise<unknown> | undefined;

/**
 * The only caller of users' handlers, listeners and observers. Each call runs in a fresh async
 * context, and lasts until the promise or Observable that it returns has ended.
 */
export class Invoker {
  /** Stands for the calls of all listeners, which only a shutdown ends. */
  private readonly listeners: Abortable = {};

  constructor(private readonly around?: Around) {
    setMaxListeners(0, signalOf(this.listeners));
  }

  /** Calls a plain, shared or gap handler. */
  handler(method: Method, event: Event, call: Abortable): Outcome {
    return inFreshContext(() => this.callAround(method, event, call));
  }

  /** The group as a worker calls it. `instrument` wraps the call inside its fresh context. */
  durable(
    handler: DeclaredGroup,
    instrument: (handler: DurableHandler) => DurableHandler,
  ): DurableHandler {
    const { schema } = handler;
    const inner = instrument({
      ...handler,
      call: schema
        ? (event, call) => this.callValidated(handler, schema, event, call)
        : (event, call) => this.callAround(handler, event, call),
    });
    return { ...handler, call: (event, call) => inFreshContext(() => inner.call(event, call)) };
  }

  /** Calls a listener of a Nest event. */
  listener(call: () => unknown): Outcome {
    return inFreshContext(() => outcomeOf(call(), this.listeners));
  }

  /** The same stream, for users to subscribe to. */
  observable<Value>(source: Observable<Value>): Observable<Value> {
    return new Observable((observer) =>
      source.subscribe({
        next: (value) => inFreshContext(() => observer.next(value)),
        complete: () => inFreshContext(() => observer.complete()),
      }),
    );
  }

  /** Unsubscribes from the Observables that listeners have returned. */
  abandon(): void {
    abort(this.listeners, 'The app is shutting down');
  }

  /** Validates first, so that `around` can read `event.data`, and still sees a value's failure. */
  private async callValidated(
    method: Method,
    schema: StandardSchema,
    event: DurableExpiry | DurableReminder,
    call: Abortable,
  ) {
    try {
      Object.assign(event, { data: await validate(schema, event) });
    } catch (error) {
      return this.callAround({ ...method, call: () => Promise.reject(error) }, event, call);
    }
    return this.callAround(method, event, call);
  }

  private callAround(method: Method, event: Event, call: Abortable): Outcome {
    const { around } = this;
    if (!around) return outcomeOf(method.call(event), call);
    const next = async () => {
      const result = method.call(event);
      return outcomeOf(result, call) ?? result;
    };
    return outcomeOf(around({ handler: method.name, event }, next), call);
  }
}

/**
 * Must run in the call's context: an Observable starts its work when it is subscribed to, and an
 * ORM's query when its `then` is called.
 */
function outcomeOf(result: unknown, call: Abortable): Outcome {
  if (result === undefined) return undefined;
  if (isObservable(result)) return lastValue(result, signalOf(call));
  if (typeof (result as PromiseLike<unknown> | null)?.then !== 'function') return undefined;
  return Promise.resolve(result).then((value) =>
    isObservable(value) ? lastValue(value, signalOf(call)) : value,
  );
}

/** Rejects when the signal aborts, so that work which was cut short does not count as done. */
async function lastValue(source: Observable<unknown>, signal: AbortSignal): Promise<unknown> {
  signal.throwIfAborted();
  const aborted = fromEvent(signal, 'abort').pipe(map(() => signal.throwIfAborted()));
  return lastValueFrom(source.pipe(takeUntil(aborted)), { defaultValue: undefined });
}
