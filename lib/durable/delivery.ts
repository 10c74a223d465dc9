import { type Bytes, toBuffer, toText } from '../core/bytes.js';
import type {
  DurableEvent,
  DurableExpiry,
  DurableReminder,
  ExpiredValue,
  Params,
  ValueBuffer,
} from '../core/events.js';
import { type Abortable, signalOf } from '../core/running-calls.js';
import { textOfValue } from './values.js';

export interface DeliveryFacts {
  id: string;
  key: Bytes;
  deadline: number;
  /** The attempts spent before this one. */
  attempts: number;
  inDoubt: boolean;
  trace: string;
}

/** What a durable handler is called with. */
export abstract class Delivery implements DurableEvent {
  readonly key: string;
  readonly keyBuffer: Buffer;
  readonly id: string;
  readonly attempt: number;
  readonly value: ExpiredValue;
  readonly inDoubt: boolean;
  data: unknown;
  readonly #facts: DeliveryFacts;
  readonly #call: Abortable;

  constructor(
    facts: DeliveryFacts,
    call: Abortable,
    readonly db: number,
    readonly params: Params,
    readonly valueBuffer: ValueBuffer,
  ) {
    this.#facts = facts;
    this.#call = call;
    this.key = toText(facts.key);
    this.keyBuffer = toBuffer(facts.key);
    this.id = facts.id;
    this.attempt = facts.attempts + 1;
    this.value = textOfValue(valueBuffer);
    this.inDoubt = facts.inDoubt;
  }

  get signal(): AbortSignal {
    return signalOf(this.#call);
  }

  /** The trace context in which the deadline was set; empty for none. */
  static traceOf(event: DurableEvent): string {
    return #facts in event ? event.#facts.trace : '';
  }

  protected deadline(): Date {
    return new Date(this.#facts.deadline);
  }
}

export class Expiry extends Delivery implements DurableExpiry {
  readonly type = 'expired';
  readonly expiredAt = this.deadline();
}

export class Reminder extends Delivery implements DurableReminder {
  readonly type = 'expiring';
  readonly expiresAt = this.deadline();
}
