import { type Bytes, toBuffer, toText } from './bytes.js';
import { inFreshContext } from './context.js';
import type { DurableExpiry, ExpiredValue, Params, ValueBuffer } from './events.js';

export interface DeliveryFacts {
  id: string;
  key: Bytes;
  deadline: number;
  attempt: number;
}

/** What a durable handler is called with. */
export class Delivery implements DurableExpiry {
  readonly type = 'expired';
  readonly key: string;
  readonly keyBuffer: Buffer;
  readonly id: string;
  readonly expiredAt: Date;
  readonly attempt: number;
  readonly valueBuffer: ValueBuffer;
  readonly inDoubt = false;
  data: unknown;
  #controller: AbortController | undefined;

  constructor(
    facts: DeliveryFacts,
    readonly db: number,
    readonly params: Params,
    readonly value: ExpiredValue,
  ) {
    this.key = toText(facts.key);
    this.keyBuffer = toBuffer(facts.key);
    this.id = facts.id;
    this.expiredAt = new Date(facts.deadline);
    this.attempt = facts.attempt;
  }

  /** Made on first use: a signal costs more than all the rest of a delivery. */
  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  /** The signal's listeners are users' code, and must not run in the context of who aborts. */
  static abort(delivery: Delivery, reason: Error): void {
    inFreshContext(() => (delivery.#controller ??= new AbortController()).abort(reason));
  }

  /** Sets `data` to what the group's schema has made of the value. */
  static attach(delivery: Delivery, data: unknown): void {
    delivery.data = data;
  }
}
