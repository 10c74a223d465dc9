import { isUtf8 } from 'node:buffer';
import * as v from 'valibot';
import { type Bytes, toBytes } from '../core/bytes.js';
import { KeyspaceError, show } from '../core/errors.js';
import { isEventType, type KeyEventType } from '../core/event-types.js';
import type { ExpiredValue, GapReason, HandlerFailure, ValueBuffer } from '../core/events.js';
import type { Definition } from '../durable/groups/definitions.js';
import { ENGINE_FACTORY, type EngineFactory } from '../engine/engine.js';
import { unknownConnection } from '../handlers/app-checks.js';
import type { ConnectionOptions, KeyPattern } from '../handlers/decorators.js';
import {
  connectionName,
  groupName,
  invalid,
  optionsObject,
  parse,
  patternOf,
  wholeNumber,
} from '../core/validation.js';
import { ManualClock } from './manual-clock.js';
import { MemoryEngine } from './memory-engine.js';

export interface KeyspaceTesterOptions {
  /**
   * Durable groups of other apps, by name, with their patterns. An app that calls `ExpiringKeys`
   * without a handler of its own needs them. One on a named connection is `{ pattern, connection }`.
   * @default none
   */
  groups?: Record<string, KeyPattern | ({ pattern: KeyPattern } & ConnectionOptions)>;
}

export interface ExpireOptions extends ConnectionOptions {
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

export interface EmitOptions extends ConnectionOptions {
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
  /** As it was set, or `undefined` for a `Buffer` that is not UTF-8 text. */
  value: string | undefined;
  /** The same value, byte for byte. It is not enumerable, so `toEqual` passes over it. */
  readonly valueBuffer: Buffer;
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
const connection = connectionName;
const pattern = v.union([v.string(), v.array(v.string())]);
const schemas = {
  options: optionsObject({
    groups: v.optional(
      v.record(
        groupName,
        v.union(
          [pattern, optionsObject({ pattern, connection })],
          "a glob such as 'order:*', or a list of them",
        ),
        "an object such as { 'close-orders': 'order:*' }",
      ),
      {},
    ),
  }),
  get: optionsObject({ connection }),
  expire: optionsObject({
    connection,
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
    connection,
    db,
    fields: v.optional(v.array(v.string('a string'), 'a list of strings')),
  }),
  type: v.custom<string>(
    (input) => typeof input === 'string' && isEventType(input),
    "an event of Redis such as 'del' or 'hset', or one of a module such as 'json.set'",
  ),
  reason: v.picklist(GAP_REASONS, `one of ${GAP_REASONS.join(', ')}`),
  period: optionsObject({ from: date, to: date, connection }),
};

/**
 * Runs an app's handlers with no Redis, through the module's own discovery, checks and routing.
 * The methods that cause events resolve when the handlers have ended.
 */
export class KeyspaceTester {
  private readonly otherGroups: { connection?: string; definition: Definition }[];
  /** One for each of the app's connections, by name. */
  private readonly engines = new Map<string | undefined, MemoryEngine>();
  private clock = new ManualClock();
  private failures: HandlerFailure[] = [];

  constructor(options: KeyspaceTesterOptions = {}) {
    const { groups } = parse(schemas.options, options, 'KeyspaceTester');
    this.otherGroups = Object.entries(groups).map(([group, given]) => {
      const { pattern, connection } =
        typeof given === 'string' || Array.isArray(given) ? { pattern: given } : given;
      const patterns = [pattern].flat().map((source) => patternOf(source, 'KeyspaceTester').source);
      const settings = { value: true, watch: true, beforeMs: 0, isRetired: false };
      return { connection, definition: { group, patterns, ...settings } };
    });
  }

  /** Puts memory in the place of Redis in what `Test.createTestingModule()` gave, and returns it. */
  attach<Builder>(builder: {
    overrideProvider(token: unknown): { useValue(value: unknown): Builder };
  }): Builder {
    const clock = (this.clock = new ManualClock());
    const failures: HandlerFailure[] = (this.failures = []);
    this.engines.clear();
    const createEngine: EngineFactory = (context) => {
      const { name } = context.options;
      const groups = this.otherGroups.filter(({ connection }) => connection === name);
      const engine = new MemoryEngine(
        context,
        clock,
        groups.map(({ definition }) => definition),
      );
      context.status.on('failure', (failure) =>
        failures.push(name ? { ...failure, connection: name } : failure),
      );
      this.engines.set(name, engine);
      return engine;
    };
    return builder.overrideProvider(ENGINE_FACTORY).useValue(createEngine);
  }

  /** Every failed call of a handler or listener so far, oldest first. */
  get errors(): HandlerFailure[] {
    this.checkStarted('errors');
    return [...this.failures];
  }

  /** The key as `ExpiringKeys` left it, or `undefined` if it has expired or was never set. */
  get(key: string | Buffer, options: ConnectionOptions = {}): StoredKey | undefined {
    this.checkStarted('get()');
    const { connection } = parse(schemas.get, options, 'KeyspaceTester.get()');
    const stored = this.engineOf('get()', connection).keys.peek(keyBytes('get()', key));
    if (!stored) return undefined;
    const { value: valueBuffer, deadline } = stored;
    const value = isUtf8(valueBuffer) ? valueBuffer.toString() : undefined;
    const found = { value, valueBuffer, expiresAt: new Date(deadline) };
    return Object.defineProperty(found, 'valueBuffer', { enumerable: false });
  }

  /** The time on the clock of deadlines, for `{ at }`. From this call on only `advance()` moves it. */
  now(): Date {
    this.checkStarted('now()');
    return new Date(this.clock.freeze());
  }

  /** Expires a key now, for durable and other handlers alike. It need not have been set. */
  async expire(key: string | Buffer, options: ExpireOptions = {}): Promise<void> {
    const { db, value, connection } = parse(schemas.expire, options, 'KeyspaceTester.expire()');
    const engine = this.running('expire()', connection);
    engine.expire(keyBytes('expire()', key), bytesOf(value), db);
    await this.settled();
  }

  /** Sends an event as Redis would. It changes no key, except that `'expired'` is `expire()`. */
  async emit(type: KeyEventType, key: string | Buffer, options: EmitOptions = {}): Promise<void> {
    parse(schemas.type, type, 'KeyspaceTester.emit()', 'the event');
    const { db, fields, connection } = parse(schemas.emit, options, 'KeyspaceTester.emit()');
    const engine = this.running('emit()', connection);
    if (type === 'expired') engine.expire(keyBytes('emit()', key), undefined, db);
    else engine.emit(type, keyBytes('emit()', key), db, fields);
    await this.settled();
  }

  /**
   * Reports a gap to the `@OnKeyspaceGap()` handlers.
   * @param reason Default `'disconnected'`.
   * @param period `to` is now by default, and `from` is `to`.
   */
  async gap(
    reason: GapReason = 'disconnected',
    period: { from?: Date; to?: Date } & ConnectionOptions = {},
  ): Promise<void> {
    const subject = 'KeyspaceTester.gap()';
    parse(schemas.reason, reason, subject, 'the reason');
    const {
      to = new Date(),
      from = to,
      connection,
    } = parse(schemas.period, period, subject, 'the period');
    this.running('gap()', connection).gap({ reason, from, to });
    await this.settled();
  }

  /** Moves the clock of deadlines and retries by that many milliseconds. Nothing else moves it. */
  async advance(ms: number): Promise<void> {
    this.checkStarted('advance()');
    if ([...this.engines.values()].every(({ phase }) => phase === 'stopped'))
      throw stopped('advance()');
    parse(wholeNumber(0), ms, 'KeyspaceTester.advance()', 'ms');
    await this.clock.advance(ms, () => this.settled());
  }

  /** Resolves when no handler waits or runs, for events that the app itself caused. */
  async settled(): Promise<void> {
    this.checkStarted('settled()');
    const engines = [...this.engines.values()];
    // Handlers of any kind and connection can give each other work.
    do await Promise.all(engines.map((engine) => engine.idle()));
    while (!engines.every(({ isIdle }) => isIdle));
  }

  private checkStarted(member: string): void {
    if ([...this.engines.values()].some(({ phase }) => phase !== 'booting')) return;
    throw new KeyspaceError(
      'UNAVAILABLE',
      `KeyspaceTester.${member}: the app has not started. Pass attach() a testing module that ` +
        'imports KeyspaceNotificationsModule, compile it, and await app.init() first',
    );
  }

  private engineOf(member: string, connection: string | undefined): MemoryEngine {
    const engine = this.engines.get(connection);
    if (engine) return engine;
    throw unknownConnection(`KeyspaceTester.${member}`, connection, [...this.engines.keys()]);
  }

  private running(member: string, connection: string | undefined): MemoryEngine {
    this.checkStarted(member);
    const engine = this.engineOf(member, connection);
    if (engine.phase === 'running') return engine;
    throw stopped(member);
  }
}

function stopped(member: string): KeyspaceError {
  return new KeyspaceError('UNAVAILABLE', `KeyspaceTester.${member}: the app has stopped`);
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
