import { setMaxListeners } from 'node:events';
import { fromEvent, isObservable, lastValueFrom, map, Observable, takeUntil } from 'rxjs';
import type { Around, HandlerCall } from '../core/around.js';
import { inFreshContext } from '../core/context.js';
import { Delivery, type Expiry, type Reminder } from '../core/delivery.js';
import type { DurableHandler } from '../core/durable.js';
import { type StandardSchema, validate } from '../core/schema.js';

type Event = HandlerCall['event'];
type Method = { name: string; call: (event: never) => unknown };

/** `undefined` means that the call has ended already, which spares it a promise. */
export type Outcome = Promise<unknown> | undefined;

/** Holds the signal that ends a call. It is read only for an Observable, being dear to make. */
type Abortable = { readonly signal: AbortSignal };

/**
 * The only caller of users' handlers, listeners and observers. Each call runs in a fresh async
 * context, and lasts until the promise or Observable that it returns has ended.
 */
export class Invoker {
  /** Ends the calls whose event has no signal. */
  private readonly shutdown = new AbortController();

  constructor(private readonly around?: Around) {
    setMaxListeners(0, this.shutdown.signal);
  }

  /** The function that calls a plain or gap handler. */
  handler(method: Method): (event: Event) => Outcome {
    return (event) => inFreshContext(() => this.callAround(method, event, this.shutdown));
  }

  /** The group as a worker calls it. `instrument` wraps the call inside its fresh context. */
  durable(
    handler: DurableHandler & { schema?: StandardSchema },
    instrument: (handler: DurableHandler) => DurableHandler,
  ): DurableHandler {
    const { schema } = handler;
    const inner = instrument({
      ...handler,
      call: schema
        ? (event) => this.callValidated(handler, schema, event as Expiry | Reminder)
        : (event) => this.callAround(handler, event, event),
    });
    return { ...handler, call: (event) => inFreshContext(() => inner.call(event)) };
  }

  /** Calls a listener of a Nest event. */
  listener(call: () => unknown): Outcome {
    return inFreshContext(() => outcomeOf(call(), this.shutdown));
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

  /** Unsubscribes from the Observables that plain handlers and listeners have returned. */
  abandon(): void {
    inFreshContext(() => this.shutdown.abort(new Error('The app is shutting down')));
  }

  /** Validates first, so that `around` can read `event.data`, and still sees a value's failure. */
  private async callValidated(method: Method, schema: StandardSchema, event: Expiry | Reminder) {
    try {
      Delivery.attach(event, await validate(schema, event));
    } catch (error) {
      return this.callAround({ ...method, call: () => Promise.reject(error) }, event, event);
    }
    return this.callAround(method, event, event);
  }

  private callAround(method: Method, event: Event, abortable: Abortable): Outcome {
    const { around } = this;
    if (!around) return outcomeOf(method.call(event as never), abortable);
    const next = async () => {
      const result = method.call(event as never);
      return outcomeOf(result, abortable) ?? result;
    };
    return outcomeOf(around({ handler: method.name, event }, next), abortable);
  }
}

/**
 * Must run in the call's context: an Observable starts its work when it is subscribed to, and an
 * ORM's query when its `then` is called.
 */
function outcomeOf(result: unknown, abortable: Abortable): Outcome {
  if (result === undefined) return undefined;
  if (isObservable(result)) return lastValue(result, abortable.signal);
  if (typeof (result as PromiseLike<unknown> | null)?.then !== 'function') return undefined;
  return Promise.resolve(result).then((value) =>
    isObservable(value) ? lastValue(value, abortable.signal) : value,
  );
}

/** Rejects when the signal aborts, so that work which was cut short does not count as done. */
async function lastValue(source: Observable<unknown>, signal: AbortSignal): Promise<unknown> {
  signal.throwIfAborted();
  const aborted = fromEvent(signal, 'abort').pipe(map(() => signal.throwIfAborted()));
  return lastValueFrom(source.pipe(takeUntil(aborted)), { defaultValue: undefined });
}
