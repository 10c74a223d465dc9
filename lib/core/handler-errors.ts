import { show } from './errors.js';
import { invalid } from './validation.js';

// The ESM and CommonJS builds each have their own classes, so `instanceof` would not tell.
const UNRECOVERABLE = Symbol.for('nestjs-keyspace-notifications:unrecoverable');
const RETRY_LATER = Symbol.for('nestjs-keyspace-notifications:retry-later');

/** About 30,000 years: later times are no longer exact as numbers. */
export const MAX_DELAY_MS = 1e15;

/** Thrown by a durable handler, it makes the expiry a dead letter at once. */
export class UnrecoverableError extends Error {
  override readonly name: string = 'UnrecoverableError';

  /** @internal */
  get [UNRECOVERABLE](): true {
    return true;
  }
}

/** Thrown by a durable handler, it brings the expiry back after `ms` and spends no attempt. */
export class RetryLater extends Error {
  override readonly name: string = 'RetryLater';

  constructor(
    /** Milliseconds until the next call. */
    readonly ms: number,
  ) {
    super(`Retry after ${show(ms)} ms`);
    if (typeof ms !== 'number' || !(ms >= 0 && ms <= MAX_DELAY_MS)) {
      const rule = `a number of milliseconds from 0 to ${MAX_DELAY_MS.toExponential()}`;
      throw invalid('RetryLater', `ms must be ${rule}; received ${show(ms)}`);
    }
  }

  /** @internal */
  get [RETRY_LATER](): true {
    return true;
  }
}

export function isUnrecoverable(thrown: unknown): boolean {
  return hasMark(thrown, UNRECOVERABLE);
}

export function isRetryLater(thrown: unknown): thrown is RetryLater {
  return hasMark(thrown, RETRY_LATER);
}

/** Handlers can throw anything, even a revoked proxy. */
function hasMark(thrown: unknown, mark: symbol): boolean {
  try {
    return (thrown as Record<symbol, unknown>)[mark] === true;
  } catch {
    return false;
  }
}
