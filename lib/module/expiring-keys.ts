import { Inject, Injectable } from '@nestjs/common';
import { type Bytes, toBytes } from '../core/bytes.js';
import { type KeyWrite, MAX_VALUE_BYTES, type PendingKey } from '../core/durable.js';
import { show } from '../core/errors.js';
import { MAX_DELAY_MS } from '../core/handler-errors.js';
import { invalid } from '../core/validation.js';
import { textOfValue } from '../durable/values.js';
import { ConnectionLifecycle } from './connection-lifecycle.js';

/** A deadline: milliseconds from now, or a moment. Both are on the server's clock. */
export type Deadline = { ttlMs: number; at?: never } | { at: Date; ttlMs?: never };

/** Makes a change depend on the key's value, in one atomic step. */
export interface KeyCondition {
  /**
   * The call acts only if the key holds exactly this, and otherwise answers as if it were too late.
   * An evicted key is judged by the group's copy of its value, and without one does not match.
   */
  ifValue?: string | Buffer;
}

type Action = KeyWrite['action'];
type Key = string | Buffer;
type Time = Pick<KeyWrite, 'time' | 'isAbsolute'>;

const MAX_KEY_BYTES = 64 * 1024;
const NO_TIME: Time = { time: 0, isAbsolute: false };

/**
 * Writes keys whose expiry reaches every matching durable group, whatever is down meanwhile.
 * A call waits up to `writeTimeoutMs` for Redis, and rejects with a `KeyspaceError`.
 */
@Injectable()
export class ExpiringKeys {
  /** @internal */
  constructor(@Inject(ConnectionLifecycle) private readonly connection: ConnectionLifecycle) {}

  /**
   * Sets a string key, of up to 1 MiB, and its deadline. It replaces a deadline that has not
   * passed; one that has is still delivered. Rejects if no registered group matches the key.
   */
  async set(key: string | Buffer, value: string | Buffer, deadline: Deadline): Promise<void> {
    await this.write('set', key, timeOf('set', key, deadline), checked('set', key, value));
  }

  /** As `set()`, but only if the key neither exists nor has a deadline ahead. Gives whether it wrote. */
  async setIfAbsent(
    key: string | Buffer,
    value: string | Buffer,
    deadline: Deadline,
  ): Promise<boolean> {
    const action = 'setIfAbsent';
    const time = timeOf(action, key, deadline);
    return (await this.write(action, key, time, checked(action, key, value))) !== undefined;
  }

  /** Reads a key while its deadline is ahead, even if it was evicted. */
  async get(key: string | Buffer): Promise<PendingKey | undefined> {
    const found = await this.connection.engine.keys.read(keyBytes('get', key));
    if (!found) return undefined;
    const { value, deadline } = found;
    return { value: textOfValue(value), valueBuffer: value, expiresAt: new Date(deadline) };
  }

  /** Gives an existing key a new deadline. False if there is no such key, or it is too late. */
  async expire(
    key: string | Buffer,
    deadline: Deadline,
    condition?: KeyCondition,
  ): Promise<boolean> {
    const time = timeOf('expire', key, deadline);
    return (await this.write('expire', key, time, '', condition)) !== undefined;
  }

  /** Adds to a key's deadline, atomically. Gives the new one, or `undefined` if it is too late. */
  async extend(
    key: string | Buffer,
    byMs: number,
    condition?: KeyCondition,
  ): Promise<Date | undefined> {
    if (typeof byMs !== 'number' || !(byMs > 0 && byMs <= MAX_DELAY_MS)) {
      const rule = `a number of milliseconds above 0, up to ${MAX_DELAY_MS.toExponential()}`;
      const fix = 'To bring a deadline forward, call expire()';
      throw refuse('extend', key, `byMs must be ${rule}; received ${show(byMs)}. ${fix}`);
    }
    const time = { time: Math.ceil(byMs), isAbsolute: false };
    const deadline = await this.write('extend', key, time, '', condition);
    return deadline === undefined ? undefined : new Date(deadline);
  }

  /** Deletes a key before its deadline. True exactly when that stopped the delivery. */
  async cancel(key: string | Buffer, condition?: KeyCondition): Promise<boolean> {
    return (await this.write('cancel', key, NO_TIME, '', condition)) !== undefined;
  }

  private write(
    action: Action,
    key: Key,
    { time, isAbsolute }: Time,
    value: string | Buffer,
    condition?: KeyCondition,
  ) {
    const { connection } = this;
    const trace = connection.traceContext();
    const ifValue = condition === undefined ? undefined : expectedOf(action, key, condition);
    const write = { action, key: keyBytes(action, key), value, ifValue, time, isAbsolute, trace };
    return connection.engine.keys.write(write);
  }
}

/** A condition that was meant and is not understood must not make the call unconditional. */
function expectedOf(
  action: Action,
  key: Key,
  condition: KeyCondition,
): string | Buffer | undefined {
  const isPlain = Object.prototype.toString.call(condition) === '[object Object]';
  const names = isPlain ? Object.keys(condition) : undefined;
  if (!names || names.some((name) => name !== 'ifValue')) {
    const received = names ? `the members ${show(names)}` : typeof condition;
    throw refuse(action, key, `the condition must be { ifValue }; received ${received}`);
  }
  return 'ifValue' in condition ? checked(action, key, condition.ifValue!, 'ifValue') : undefined;
}

function checked(
  action: Action,
  key: Key,
  value: string | Buffer,
  name = 'the value',
): string | Buffer {
  if (typeof value !== 'string' && !Buffer.isBuffer(value)) {
    const rule = `${name} must be a string, such as JSON, or a Buffer`;
    throw refuse(action, key, `${rule}; received ${typeof value}`);
  }
  // No character takes more than three bytes, so most values need no counting.
  if (3 * value.length > MAX_VALUE_BYTES && Buffer.byteLength(value) > MAX_VALUE_BYTES) {
    const problem = `${name} has ${Buffer.byteLength(value)} bytes, above the limit of 1 MiB`;
    throw refuse(action, key, `${problem}; store it elsewhere and keep its id here`);
  }
  // The caller may reuse its Buffer before the value is sent.
  return typeof value === 'string' ? value : Buffer.from(value);
}

function timeOf(action: Action, key: Key, deadline: Deadline): Time {
  const { ttlMs, at } = (deadline ?? {}) as { ttlMs?: unknown; at?: Partial<Date> };
  if ('ifValue' in Object(deadline)) {
    throw refuse(action, key, 'ifValue is no part of the deadline. Pass { ifValue } after it');
  }
  if ((ttlMs === undefined) === (at === undefined)) {
    const received = `ttlMs ${show(ttlMs)} and at ${show(at)}`;
    throw refuse(action, key, `pass either { ttlMs } or { at }; received ${received}`);
  }
  if (at !== undefined) {
    const time = typeof at?.getTime === 'function' ? at.getTime() : NaN;
    if (Number.isNaN(time))
      throw refuse(action, key, `at must be a valid Date; received ${show(at)}`);
    return { time: Math.max(time, 0), isAbsolute: true };
  }
  if (typeof ttlMs !== 'number' || !(ttlMs >= 0 && ttlMs <= MAX_DELAY_MS)) {
    const rule = `a number of milliseconds from 0 to ${MAX_DELAY_MS.toExponential()}`;
    throw refuse(action, key, `ttlMs must be ${rule}; received ${show(ttlMs)}`);
  }
  return { time: Math.ceil(ttlMs), isAbsolute: false };
}

function keyBytes(action: string, key: string | Buffer): Bytes {
  if (typeof key !== 'string' && !Buffer.isBuffer(key)) {
    throw refuse(action, key, 'the key must be a string or a Buffer');
  }
  const bytes = key.length <= MAX_KEY_BYTES ? toBytes(key) : undefined;
  if (bytes !== undefined && bytes.length <= MAX_KEY_BYTES) return bytes;
  throw refuse(action, key, `the key has ${Buffer.byteLength(key)} bytes; keep it within 64 KiB`);
}

function refuse(action: string, key: unknown, problem: string): Error {
  const shown = show(Buffer.isBuffer(key) ? key.toString('utf8', 0, 1000) : key);
  return invalid(`ExpiringKeys.${action}(${shown})`, problem);
}
