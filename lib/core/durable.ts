import * as v from 'valibot';
import type { Bytes } from './bytes.js';
import { eventsOf } from './event-types.js';
import type { DurableExpiry, DurableReminder, ExpiredValue, ValueBuffer } from './events.js';
import type { Interest } from './interest.js';
import type { Pattern } from './pattern.js';
import type { Abortable } from './running-calls.js';
import type { StandardSchema } from './schema.js';
import { wholeNumber } from './validation.js';

export const MAX_VALUE_BYTES = 1024 * 1024;
export const MAX_ERROR_LENGTH = 1000;
export const MAX_PAGE_SIZE = 1000;

/** The classes of the events that change a key's deadline or a value that the ledger keeps. */
export const WATCHED_CLASSES = 'g$hxe';

const WATCHED_EVENTS = new Set(eventsOf(WATCHED_CLASSES));

export function isWatchedEvent(type: string): boolean {
  return WATCHED_EVENTS.has(type);
}

export function watchInterest({ name, patterns }: DurableHandler, db: number): Interest {
  return {
    handler: name,
    dbs: [db],
    patterns,
    named: [],
    classes: WATCHED_CLASSES,
    takes: isWatchedEvent,
    onTime: false,
  };
}

/** The `durable` option of `@OnKeyExpired` and `@OnKeyExpiring`. Only a `schema` can give `Data`. */
export type DurableOptions<Data = unknown> = GroupOptions<Data> &
  NoInfer<unknown extends Data ? unknown : { schema: object }>;

/** The members of `DurableOptions`. */
interface GroupOptions<Data> {
  /** The group's identity in Redis: 1 to 100 letters, digits, `_`, `-`, `.` or `:`. */
  group: string;
  /**
   * Calls for one expiry before it becomes a dead letter.
   * @default 30
   */
  attempts?: number;
  /**
   * Milliseconds before the first retry. It doubles each time, with jitter, up to an hour.
   * @default 1000
   */
  backoffMs?: number;
  /**
   * Milliseconds after which a silent instance's work moves to another. At least 100.
   * @default 10_000
   */
  leaseMs?: number;
  /**
   * Milliseconds after which a call counts as failed and its `signal` aborts.
   * @default 300_000
   */
  timeoutMs?: number;
  /**
   * Whether the ledger keeps a copy of each value for `event.value`.
   * @default true
   */
  value?: boolean;
  /**
   * Whether keys that other clients write are adopted. `false` needs no notifications.
   * @default true
   */
  watch?: boolean;
  /**
   * A schema of zod, valibot or the like. `event.data` is its output for a string value's JSON, or
   * for a hash's fields. A value that does not fit is a dead letter at once.
   * @default none
   */
  schema?: StandardSchema<Data>;
}

export interface DurableHandler extends Required<Omit<DurableOptions, 'schema'>> {
  name: string;
  patterns: readonly Pattern[];
  concurrency: number;
  /** How long before the deadline a reminder fires. It is 0 for a group of expiries. */
  beforeMs: number;
  call(event: DurableExpiry | DurableReminder, abortable: Abortable): unknown;
}

/** One call of `ExpiringKeys` that writes. */
export interface KeyWrite {
  action: 'set' | 'setIfAbsent' | 'expire' | 'extend' | 'cancel';
  key: Bytes;
  value: string | Buffer;
  /** If set, the write is made only if the key holds just this. */
  ifValue: string | Buffer | undefined;
  /** In milliseconds: since the epoch, from now, or for `extend` from the present deadline. */
  time: number;
  isAbsolute: boolean;
  /** The trace context of the caller, which is kept with the deadline; empty for none. */
  trace: string;
}

/** A key whose deadline is ahead. */
export interface PendingKey {
  /** The value, as text. */
  value: ExpiredValue;
  /** The same value, byte for byte. */
  valueBuffer: ValueBuffer;
  /** The deadline, on the server's clock. */
  expiresAt: Date;
}

/** What `ExpiringKeys` does. */
export interface KeyStore {
  /** Resolves to the key's new deadline, which is 0 after `cancel`; or to nothing if it did not write. */
  write(write: KeyWrite): Promise<number | undefined>;
  read(key: Bytes): Promise<{ value: ValueBuffer; deadline: number } | undefined>;
}

/** A group's entries by stage, over all instances. */
export interface GroupStats {
  /** Waiting for their time or for a retry, or about to be claimed by a worker. */
  scheduled: number;
  /** The part of `scheduled` that waits for a retry. */
  retrying: number;
  /** Waiting for a worker. */
  due: number;
  /** With a handler now. */
  running: number;
  dead: number;
  /** For how long the oldest of `due` has waited, in milliseconds; 0 if there is none. */
  oldestDueMs: number;
  /** Whether `pause()` holds the group. */
  paused: boolean;
}

export const ENTRY_STATES = ['scheduled', 'due', 'running', 'retrying', 'dead'] as const;

/** Where an entry stands. `scheduled` waits for its first call, and `retrying` for a later one. */
export type EntryState = (typeof ENTRY_STATES)[number];

export const entryState = v.optional(v.picklist(ENTRY_STATES, `one of ${ENTRY_STATES.join(', ')}`));
export const pageSize = wholeNumber(1, MAX_PAGE_SIZE);

/** One expiry or reminder of a group, from when its deadline is set until a call has succeeded. */
export interface GroupEntry {
  /** The `id` that the handler sees. It changes when the key is written again. */
  id: string;
  /** The key as UTF-8 text, without the connection's `keyPrefix`. */
  key: string;
  state: EntryState;
  /** The key's deadline, on the server's clock. */
  expiresAt: Date;
  /** When the next call is due; `undefined` while it is running or dead. */
  nextAt: Date | undefined;
  /** How often the handler was called, a running call included. */
  attempts: number;
  /** The last error's message with those of its causes, up to 1,000 characters. */
  error: string | undefined;
}

/** One page of `DurableGroups.entries()`. */
export interface EntryPage {
  items: GroupEntry[];
  /** Pass it back for the next page. Absent on the last one. */
  cursor?: string;
}

/** An expiry that has used up its attempts, or that no instance's pattern matches any more. */
export interface DeadLetter {
  /** The `id` that the handler saw. */
  id: string;
  /** The key as UTF-8 text, without the connection's `keyPrefix`. */
  key: string;
  /** The same key, byte for byte. */
  keyBuffer: Buffer;
  /** The deadline, on the server's clock. */
  expiredAt: Date;
  /** The last value seen, as text. */
  value: ExpiredValue;
  /** The same value, byte for byte. */
  valueBuffer: ValueBuffer;
  /** How often the handler was called. */
  attempts: number;
  /** The last error's message with those of its causes, up to 1,000 characters. */
  error: string;
}

/** One page of `DurableGroups.deadLetters()`. */
export interface DeadLetterPage {
  items: DeadLetter[];
  /** Pass it back for the next page. Absent on the last one. */
  cursor?: string;
}

export interface EntryQuery {
  state?: EntryState;
  key?: Bytes;
  cursor?: string;
  limit: number;
  /** Whether each item also gets `value` and `valueBuffer`. */
  withValues?: boolean;
}

export type ListedEntry = GroupEntry & Partial<Pick<PendingKey, 'value' | 'valueBuffer'>>;

/** Told how many entries a long operation has dealt with so far. */
export type OnProgress = (count: number) => void;

const JITTER = 0.25;
const HOUR_MS = 3_600_000;

/** The wait after a failed attempt: the doubled backoff plus up to a quarter, an hour at most. */
export function retryDelay(backoffMs: number, attempt: number, random = Math.random()): number {
  const doubled = backoffMs * 2 ** Math.min(attempt - 1, 32);
  return Math.round(Math.min(doubled, HOUR_MS / (1 + JITTER)) * (1 + JITTER * random));
}
