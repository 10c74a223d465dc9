import { getHeapStatistics } from 'node:v8';
import * as v from 'valibot';
import type { Around } from '../core/dispatch.js';
import { MAX_TIMER_MS } from '../core/timings.js';
import {
  connectionName,
  flag,
  invalid,
  optionsObject,
  parse,
  text,
  wholeNumber,
} from '../core/validation.js';
import { FLAG_LETTERS, without } from '../notifications/flags.js';
import type { RedisConnection } from '../redis/connection-input.js';
import { type ConnectionSource, resolveConnection } from '../redis/connection-source.js';
import type { RedisCredentials } from '../redis/login.js';

export interface KeyspaceNotificationsOptions {
  /**
   * Tells this server from the app's others. Decorators pick it with `{ connection: name }`, and
   * `getKeyspaceToken()` gives its services.
   * @default none
   */
  name?: string;
  /**
   * A URL, a socket's path, ioredis options (TLS, ACL and Sentinel too), `{ url, ...options }`,
   * `{ cluster: seeds, ...options }`, or a `Redis` or `Cluster` of ioredis. Such a client is a
   * template: it is never subscribed on, changed or closed. `undefined` is refused.
   * @default ioredis's, which is localhost:6379
   */
  connection?: RedisConnection;
  /**
   * Gives the login, in place of that in `connection`: for tokens that run out. It is asked for
   * each new socket, and each minute for those that are open.
   * @default the login in `connection`
   */
  credentials?: RedisCredentials;
  /**
   * When `notify-keyspace-events` may be written: only when it is empty, also to add what the
   * handlers lack, or never.
   * @default 'if-empty'
   */
  configure?: 'if-empty' | 'merge' | 'never';
  /**
   * What to write into an empty setting, with whatever else the handlers need. `''` writes the least.
   * @default 'KEg$hxe'
   */
  flags?: string;
  /**
   * Milliseconds that boot waits for the server before it fails with the cause.
   * @default 10_000
   */
  bootTimeoutMs?: number;
  /**
   * Where boot would fail on the server's account: start anyway, report `down`, and keep trying.
   * @default false
   */
  startUnhealthy?: boolean;
  /**
   * Whether handlers run in this process. `'plain'` runs those that every instance needs, and no
   * group. `ExpiringKeys` works in any case.
   * @default true
   */
  workers?: boolean | 'plain';
  /**
   * Wraps every call of a handler: for a CLS context, a transaction or error reporting.
   * @default none
   */
  around?: Around;
  /**
   * Milliseconds that shutdown waits for waiting and running handlers.
   * @default 10_000
   */
  shutdownTimeoutMs?: number;
  /**
   * How the module's own keys begin, after the connection's `keyPrefix`. Handlers never see them.
   * @default 'keyspace:'
   */
  prefix?: string;
  /**
   * Bytes that the ledger of durable groups may take on each primary.
   * @default a quarter of `maxmemory`, or no limit where there is none
   */
  ledgerBudgetBytes?: number;
  /**
   * Milliseconds that a call of `ExpiringKeys` or `DurableGroups` waits for the server.
   * @default 10_000
   */
  writeTimeoutMs?: number;
  /**
   * Whether a write of `ExpiringKeys` resolves only once the replicas that are in sync have it.
   * @default true
   */
  waitForReplicas?: boolean;
  /**
   * Bytes of this process's memory that deadlines and waiting events may take together.
   * @default a quarter of the heap's limit
   */
  memoryBudgetBytes?: number;
}

const FLAGS_RULE = `made of the letters ${FLAG_LETTERS}`;

const schema = optionsObject({
  name: connectionName,
  connection: v.optional(v.custom<RedisConnection>(() => true)),
  credentials: v.optional(
    v.custom<RedisCredentials>(
      (input) => typeof input === 'function',
      'a function that gives { username, password }',
    ),
  ),
  configure: v.optional(
    v.picklist(['if-empty', 'merge', 'never'], "'if-empty', 'merge' or 'never'"),
    'if-empty',
  ),
  flags: v.optional(
    v.pipe(
      v.string(FLAGS_RULE),
      v.check((flags) => !without(flags, FLAG_LETTERS), FLAGS_RULE),
    ),
    'KEg$hxe',
  ),
  bootTimeoutMs: v.optional(wholeNumber(1, MAX_TIMER_MS), 10_000),
  startUnhealthy: flag(false),
  workers: v.optional(v.union([v.boolean(), v.literal('plain')], "true, false or 'plain'"), true),
  around: v.optional(
    v.custom<Around>((input) => typeof input === 'function', 'a function (call, next) => next()'),
  ),
  shutdownTimeoutMs: v.optional(wholeNumber(1, MAX_TIMER_MS), 10_000),
  prefix: v.optional(text(/^[^{}]{1,100}$/, '1 to 100 characters, without braces'), 'keyspace:'),
  ledgerBudgetBytes: v.optional(wholeNumber(1)),
  writeTimeoutMs: v.optional(wholeNumber(1, MAX_TIMER_MS), 10_000),
  waitForReplicas: flag(true),
  memoryBudgetBytes: v.optional(wholeNumber(1), () =>
    Math.floor(getHeapStatistics().heap_size_limit / 4),
  ),
});

export type ResolvedOptions = v.InferOutput<typeof schema> & { source: ConnectionSource };

export function resolveOptions(options: unknown): ResolvedOptions {
  const subject = 'KeyspaceNotificationsModule';
  if (options === undefined) {
    const fix = 'import it once, with forRoot(), or with a useFactory that returns them';
    throw invalid(subject, `it was given no options; ${fix}`);
  }
  const resolved = parse(schema, options, subject);
  return { ...resolved, source: resolveConnection(resolved.connection, resolved.credentials) };
}
