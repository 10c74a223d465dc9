import * as v from 'valibot';
import { type Bytes, toBytes } from '../core/bytes.js';
import { KeyspaceError, show } from '../core/errors.js';
import { isEventType, type KeyEventType } from '../core/event-types.js';
import type { ExpiredValue, GapReason, HandlerFailure, ValueBuffer } from '../core/events.js';
import { textOfValue } from '../core/values.js';
import type { Definition } from '../durable/groups/definitions.js';
import { ENGINE_FACTORY, type EngineFactory } from '../engine/engine.js';
import type { KeyPattern } from '../handlers/decorators.js';
import {
  groupName,
  invalid,
  optionsObject,
  parse,
  patternOf,
  wholeNumber,
} from '../core/validation.js';
import { MemoryEngine } from './memory-engine.js';

/** The options of `new KeyspaceTester()`. */
export interface KeyspaceTesterOptions {
  /**
   * Durable groups of other apps, by name, with their patterns. An app that calls `ExpiringKeys`
   * without a handler of its own needs them.
   * @default none
   */
  groups?: Record<string, KeyPattern>;
}

/** The options of `KeyspaceTester.expire()`. */
export interface ExpireOptions {
  /**
   * What durable handlers get as `event.value`.
   * @default what `ExpiringKeys` stored, if it did
   */
  value?: ExpiredValue | Buffer;
  /**
   * The key's database.
   * @default the connection's
   */
  db?: number;
}

/** The options of `KeyspaceTester.emit()`. */
export interface EmitOptions {
  /**
   * The key's database.
   * @default the connection's
   */
  db?: number;
  /**
   * `event.fields`, for `hexpired`.
   * @default none
   */
  fields?: string[];
}

/** A key that `ExpiringKeys` wrote and that waits for its deadline. */
export interface StoredKey {
  /** As it was set. */
  value: string;
  /** The deadline, on the tester's clock. */
  expiresAt: Date;
}

const GAP_REASONS: GapReason[] = [
  'startup',
  'disconnected',
  'misconfigured',
  'failover',
  'overflow',
  'flush',
];

const db = v.optional(wholeNumber(0));
const date = v.optional(
  v.custom<Date>((input) => Number.isFinite((input as Date | null)?.getTime?.()), 'a valid Date'),
);
const schemas = {
  options: optionsObject({
    groups: v.optional(
      v.record(
        groupName,
        v.union([v.string(), v.array(v.string())], "a glob such as 'order:*', or a list of them"),
        "an object such as { 'close-orders': 'order:*' }",
      ),
      {},
    ),
  }),
  expire: optionsObject({
    db,
    value: v.optional(
      v.union(
        [
          v.string(),
          v.custom<Buffer>((input) => Buffer.isBuffer(input)),
          v.record(v.string(), v.string()),
        ],
        'a string, a Buffer, or an object of strings',
      ),
    ),
  }),
  emit: optionsObject({
    db,
    fields: v.optional(v.array(v.string('a string'), 'a list of strings')),
  }),
  type: v.custom<string>(
    (input) => typeof input === 'string' && isEventType(input),
    "an event of Redis such as 'del' or 'hset', or one of a module such as 'json.set'",
  ),
  reason: v.picklist(GAP_REASONS, `one of ${GAP_REASONS.join(', ')}`),
  period: optionsObject({ from: date, to: date }),
};

/**
 * Runs an app's handlers with no Redis, through the module's own discovery, checks and routing.
 * The methods that cause events resolve when the handlers have ended.
 */
export class KeyspaceTester {
  private readonly otherGroups: Definition[];
  private engine: MemoryEngine | undefined;

  constructor(options: KeyspaceTesterOptions = {}) {
    const { groups } = parse(schemas.options, options, 'KeyspaceTester');
    this.otherGroups = Object.entries(groups).map(([group, sources]) => {
      const patterns = [sources].flat().map((source) => patternOf(source, 'KeyspaceTester').source);
      return { group, patterns, value: true, watch: true, beforeMs: 0, isRetired: false };
    });
  }

  /** Puts memory in the place of Redis in what `Test.createTestingModule()` gave, and returns it. */
  attach<Builder>(builder: {
    overrideProvider(token: unknown): { useValue(value: unknown): Builder };
  }): Builder {
    const createEngine: EngineFactory = (context) =>
      (this.engine = new MemoryEngine(context, this.otherGroups));
    return builder.overrideProvider(ENGINE_FACTORY).useValue(createEngine);
  }

  /** Every failed call of a handler or listener so far, oldest first. */
  get errors(): HandlerFailure[] {
    return [...this.started('errors').failures];
  }

  /** The key as `ExpiringKeys` left it, or `undefined` if it has expired or was never set. */
  get(key: string | Buffer): StoredKey | undefined {
    const stored = this.started('get()').keys.peek(keyBytes('get()', key));
    return (
      stored && { value: textOfValue(stored.value) as string, expiresAt: new Date(stored.deadline) }
    );
  }

  /** The time on the clock of deadlines, for `{ at }`. From this call on only `advance()` moves it. */
  now(): Date {
    return new Date(this.started('now()').clock.freeze());
  }

  /** Expires a key now, for durable and other handlers alike. It need not have been set. */
  async expire(key: string | Buffer, options: ExpireOptions = {}): Promise<void> {
    const engine = this.running('expire()');
    const { db, value } = parse(schemas.expire, options, 'KeyspaceTester.expire()');
    engine.expire(keyBytes('expire()', key), bytesOf(value), db);
    await engine.settled();
  }

  /** Sends an event as Redis would. It changes no key, except that `'expired'` is `expire()`. */
  async emit(type: KeyEventType, key: string | Buffer, options: EmitOptions = {}): Promise<void> {
    const engine = this.running('emit()');
    parse(schemas.type, type, 'KeyspaceTester.emit()', 'the event');
    const { db, fields } = parse(schemas.emit, options, 'KeyspaceTester.emit()');
    if (type === 'expired') engine.expire(keyBytes('emit()', key), undefined, db);
    else engine.emit(type, keyBytes('emit()', key), db, fields);
    await engine.settled();
  }

  /**
   * Reports a gap to the `@OnKeyspaceGap()` handlers.
   * @param reason Default `'disconnected'`.
   * @param period `to` is now by default, and `from` is `to`.
   */
  async gap(
    reason: GapReason = 'disconnected',
    period: { from?: Date; to?: Date } = {},
  ): Promise<void> {
    const engine = this.running('gap()');
    const subject = 'KeyspaceTester.gap()';
    parse(schemas.reason, reason, subject, 'the reason');
    const { to = new Date(), from = to } = parse(schemas.period, period, subject, 'the period');
    engine.gap({ reason, from, to });
    await engine.settled();
  }

  /** Moves the clock of deadlines and retries by that many milliseconds. Nothing else moves it. */
  async advance(ms: number): Promise<void> {
    const engine = this.running('advance()');
    parse(wholeNumber(0), ms, 'KeyspaceTester.advance()', 'ms');
    await engine.clock.advance(ms, () => engine.settled());
  }

  /** Resolves when no handler waits or runs, for events that the app itself caused. */
  async settled(): Promise<void> {
    await this.started('settled()').settled();
  }

  private started(member: string): MemoryEngine {
    if (this.engine && this.engine.phase !== 'booting') return this.engine;
    throw new KeyspaceError(
      'UNAVAILABLE',
      `KeyspaceTester.${member}: the app has not started. Pass attach() a testing module that ` +
        'imports KeyspaceNotificationsModule, compile it, and await app.init() first',
    );
  }

  private running(member: string): MemoryEngine {
    const engine = this.started(member);
    if (engine.phase === 'running') return engine;
    throw new KeyspaceError('UNAVAILABLE', `KeyspaceTester.${member}: the app has stopped`);
  }
}

function keyBytes(member: string, key: string | Buffer): Bytes {
  if (typeof key === 'string' || Buffer.isBuffer(key)) return toBytes(key);
  const problem = `the key must be a string or a Buffer; received ${show(key)}`;
  throw invalid(`KeyspaceTester.${member}`, problem);
}

function bytesOf(value: ExpiredValue | Buffer): ValueBuffer {
  if (value === undefined) return undefined;
  if (typeof value === 'string' || Buffer.isBuffer(value)) return Buffer.from(value);
  return Object.entries(value).map(([field, text]) => [Buffer.from(field), Buffer.from(text)]);
}
