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

/** A string's text or a hash's fields; `undefined` for other types, above 1 MiB, or never seen. */
export type ExpiredValue = string | Record<string, string> | undefined;

/** An expiry as a durable group delivers it. */
export interface DurableExpiry extends KeyExpiredEvent {
  /** The same on every attempt at this expiry, and on no other: the key to idempotence. */
  readonly id: string;
  /** The deadline, on the server's clock. */
  readonly expiredAt: Date;
  /** The last value seen. */
  readonly value: ExpiredValue;
  /** Counts from 1. */
  readonly attempt: number;
  /** Aborts at `timeoutMs`, when the lease is lost, and when shutdown stops waiting. */
  readonly signal: AbortSignal;
}

/** Why events may have been missed. */
export type GapReason =
  'startup' | 'disconnected' | 'misconfigured' | 'failover' | 'overflow' | 'flush';

/** A period, now over, in which events may have been missed. */
export interface KeyspaceGap {
  /** What began it. */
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
