import { type Bytes, toBuffer, toText } from './bytes.js';
import type { KeyEventType } from './event-types.js';

/** What the `<name>` parts of a pattern took from the key. */
export type Params = Readonly<Record<string, string>>;

/** Something that happened to a key. */
export interface KeyEvent<Type extends KeyEventType = KeyEventType> {
  /** Redis's name for the event. */
  readonly type: Type;
  /** The key as UTF-8 text, without the connection's `keyPrefix`. */
  readonly key: string;
  /** The same key, byte for byte. */
  readonly keyBuffer: Buffer;
  /** The number of the key's database. */
  readonly db: number;
  /** What the `<name>` parts of the pattern took from the key. */
  readonly params: Params;
}

/** A key reached its deadline. */
export type KeyExpiredEvent = KeyEvent<'expired'>;

/** One or more fields of a hash reached their deadline. */
export interface HashFieldExpiredEvent extends KeyEvent<'hexpired'> {
  /** The fields, where the server names them: Redis 8.8 with flag `T`, `S` or `V`. */
  readonly fields?: readonly string[];
}

/**
 * A string's text or a hash's fields. It is `undefined` for other types, above 1 MiB, or never
 * seen. A string or a field that is not valid UTF-8 is left out.
 */
export type ExpiredValue = string | Record<string, string> | undefined;

/** A string's bytes, or a hash's `[field, value]` pairs. */
export type ValueBuffer = Buffer | [field: Buffer, value: Buffer][] | undefined;

/** What every event of a durable group has. `Data` is the output of the group's `schema`. */
export interface DurableEvent<Data = unknown> extends Omit<KeyEvent, 'type'> {
  /** The same on every attempt at this event, and on no other: the key to idempotence. */
  readonly id: string;
  /** The last value seen, as text. */
  readonly value: ExpiredValue;
  /** The same value, byte for byte. */
  readonly valueBuffer: ValueBuffer;
  /** The value as the group's `schema` has validated it; `undefined` without a schema. */
  readonly data: Data;
  /** Whether no instance heard the key expire, so that another client may have deleted it in time. */
  readonly inDoubt: boolean;
  /** Counts from 1. */
  readonly attempt: number;
  /** Aborts at `timeoutMs`, when the lease is lost, and when shutdown stops waiting. */
  readonly signal: AbortSignal;
}

/** An expiry as a durable group delivers it. */
export interface DurableExpiry<Data = unknown> extends DurableEvent<Data> {
  /** Redis's name for the event. */
  readonly type: 'expired';
  /** The deadline, on the server's clock. */
  readonly expiredAt: Date;
}

/** The notice, `beforeMs` ahead, that a key is going to expire. */
export interface DurableReminder<Data = unknown> extends DurableEvent<Data> {
  /** Tells it from an expiry. */
  readonly type: 'expiring';
  /** The deadline, on the server's clock. */
  readonly expiresAt: Date;
}

/** Why events may have been missed. */
export type GapReason =
  'startup' | 'disconnected' | 'misconfigured' | 'failover' | 'overflow' | 'flush';

/** A period, now over, in which events may have been missed. */
export interface KeyspaceGap {
  readonly reason: GapReason;
  /** No event before this was missed; the app's clock. For `startup` it is the epoch. */
  readonly from: Date;
  /** When listening worked again; the app's clock. */
  readonly to: Date;
}

/** The payload of the Nest event `keyspace-notifications.error`. */
export interface HandlerFailure {
  /** `Class.method`, or the name of the Nest event whose listener failed. */
  readonly handler: string;
  /** What it threw. */
  readonly error: unknown;
  /** What it was called with. */
  readonly event: unknown;
  /** False when a durable group will call the handler again for this event. */
  readonly isFinal: boolean;
  /** The connection's `name`, if it has one. */
  readonly connection?: string;
}

export const NO_PARAMS: Params = Object.freeze({});

export function keyEvent(db: number, type: string, key: Bytes, fields?: string[]): KeyEvent {
  const event = {
    type: type as KeyEventType,
    key: toText(key),
    keyBuffer: toBuffer(key),
    db,
    params: NO_PARAMS,
  };
  return fields ? Object.assign(event, { fields }) : event;
}
