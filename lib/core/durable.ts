import type { Bytes } from './bytes.js';
import { eventsOf } from './event-types.js';
import type { DurableExpiry, DurableReminder, ExpiredValue } from './events.js';
import type { Interest } from './interest.js';
import type { Pattern } from './pattern.js';
import type { StandardSchema } from './schema.js';

export const MAX_VALUE_BYTES = 1024 * 1024;
export const MAX_ERROR_LENGTH = 1000;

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

/** The `durable` option of `@OnKeyExpired` and `@OnKeyExpiring`. */
export interface DurableOptions<Data = unknown> {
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
  call(event: DurableExpiry | DurableReminder): unknown;
}

/** One call of `ExpiringKeys`. `time` is in milliseconds, since the epoch or from now. */
export interface KeyWrite {
  action: 'set' | 'expire' | 'cancel';
  key: Bytes;
  value: string;
  time: number;
  isAbsolute: boolean;
}

/** A group's expiries by stage, over all instances. */
export interface GroupStats {
  /** Waiting for their deadline or for a retry, or about to be claimed by a worker. */
  scheduled: number;
  /** Waiting for a worker. */
  due: number;
  /** With a handler now. */
  running: number;
  /** Dead letters. */
  dead: number;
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
  /** The last value seen. */
  value: ExpiredValue;
  /** How often the handler was called. */
  attempts: number;
  /** The last error's message, up to 1,000 characters. */
  error: string;
}

/** One page of `DurableGroups.deadLetters()`. */
export interface DeadLetterPage {
  /** The dead letters, up to the page's limit. */
  items: DeadLetter[];
  /** Pass it back for the next page. Absent on the last one. */
  cursor?: string;
}

export interface GroupAdmin {
  list(): Promise<string[]>;
  stats(group: string): Promise<GroupStats>;
  deadLetters(group: string, limit: number, cursor?: string): Promise<DeadLetterPage>;
  replay(group: string, id?: string): Promise<number>;
  discard(group: string, id?: string): Promise<number>;
  remove(group: string): Promise<boolean>;
}

const JITTER = 0.25;
const HOUR_MS = 3_600_000;

/** The wait after a failed attempt: the doubled backoff plus up to a quarter, an hour at most. */
export function retryDelay(backoffMs: number, attempt: number, random = Math.random()): number {
  const doubled = backoffMs * 2 ** Math.min(attempt - 1, 32);
  return Math.round(Math.min(doubled, HOUR_MS / (1 + JITTER)) * (1 + JITTER * random));
}
