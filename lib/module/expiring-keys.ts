import { Inject, Injectable } from '@nestjs/common';
import { type Bytes, toBytes } from '../core/bytes.js';
import { type KeyWrite, MAX_VALUE_BYTES } from '../core/durable.js';
import { show } from '../core/errors.js';
import { ConnectionLifecycle } from './connection-lifecycle.js';
import { invalid } from '../core/validation.js';

/** A deadline: milliseconds from now, or a moment. Both are on the server's clock. */
export type Deadline = { ttlMs: number; at?: never } | { at: Date; ttlMs?: never };

const MAX_TTL_MS = 1e15;
const MAX_KEY_BYTES = 64 * 1024;

/**
 * Writes keys whose expiry reaches every matching durable group, whatever is down meanwhile.
 * A call waits up to 10 s for a connection, and rejects with a `KeyspaceError`.
 */
@Injectable()
export class ExpiringKeys {
  /** @internal */
  constructor(@Inject(ConnectionLifecycle) private readonly connection: ConnectionLifecycle) {}

  /**
   * Sets a string key, of up to 1 MiB, and its deadline. It replaces a deadline that has not
   * passed; one that has is still delivered. Rejects if no registered group matches the key.
   */
  async set(key: string | Buffer, value: string, deadline: Deadline): Promise<void> {
    const write = describe('set', key, deadline);
    if (typeof value !== 'string') {
      throw refuse(
        'set',
        key,
        `the value must be a string, such as JSON; received ${typeof value}`,
      );
    }
    // No character takes more than three bytes, so most values need no counting.
    if (3 * value.length > MAX_VALUE_BYTES && Buffer.byteLength(value) > MAX_VALUE_BYTES) {
      const problem = `the value has ${Buffer.byteLength(value)} bytes, above the limit of 1 MiB`;
      throw refuse('set', key, `${problem}; store it elsewhere and keep its id here`);
    }
    write.value = value;
    await this.connection.engine.write(write);
  }

  /** Gives an existing key a new deadline. False if there is no such key, or it is too late. */
  async expire(key: string | Buffer, deadline: Deadline): Promise<boolean> {
    return this.connection.engine.write(describe('expire', key, deadline));
  }

  /** Deletes a key before its deadline. True exactly when that stopped the delivery. */
  async cancel(key: string | Buffer): Promise<boolean> {
    return this.connection.engine.write(describe('cancel', key, { ttlMs: 0 }));
  }
}

function describe(action: KeyWrite['action'], key: string | Buffer, deadline: Deadline): KeyWrite {
  const bytes = keyBytes(action, key);
  const { ttlMs, at } = (deadline ?? {}) as { ttlMs?: unknown; at?: Partial<Date> };
  if ((ttlMs === undefined) === (at === undefined)) {
    const received = `ttlMs ${show(ttlMs)} and at ${show(at)}`;
    throw refuse(action, key, `pass either { ttlMs } or { at }; received ${received}`);
  }
  if (at !== undefined) {
    const time = typeof at?.getTime === 'function' ? at.getTime() : NaN;
    if (Number.isNaN(time))
      throw refuse(action, key, `at must be a valid Date; received ${show(at)}`);
    return { action, key: bytes, value: '', time: Math.max(time, 0), isAbsolute: true };
  }
  if (typeof ttlMs !== 'number' || !(ttlMs >= 0 && ttlMs <= MAX_TTL_MS)) {
    const rule = `a number of milliseconds from 0 to ${MAX_TTL_MS.toExponential()}`;
    throw refuse(action, key, `ttlMs must be ${rule}; received ${show(ttlMs)}`);
  }
  return { action, key: bytes, value: '', time: Math.ceil(ttlMs), isAbsolute: false };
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
