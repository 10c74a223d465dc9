import { type DurableHandler, MAX_ERROR_LENGTH, retryDelay } from '../../core/durable.js';
import { messageOf } from '../../core/errors.js';
import { isRetryLater, isUnrecoverable } from '../../core/handler-errors.js';
import { type Outcome, POSTPONED, type Work } from '../store.js';

const MAX_CAUSES = 5;

export const DONE: Outcome = { next: 'done' };
export const GIVEN_BACK: Outcome = { next: 'due' };
export const UNMATCHED: Outcome = {
  next: 'unmatched',
  error: "No instance's pattern matches this key any more",
};
export const CRASHED: Outcome = {
  next: 'dead',
  error: 'The instance died or stalled while it handled this key',
};

/** What follows a call that threw. `jitter` is from 0 to 1. */
export function afterThrow(
  { attempts, backoffMs }: DurableHandler,
  work: Work,
  thrown: unknown,
  jitter: number,
): Outcome {
  if (isRetryLater(thrown)) {
    return { next: 'retrying', delayMs: Math.ceil(thrown.ms), error: work.error || POSTPONED };
  }
  const attempt = work.attempts + 1;
  const error = describe(thrown);
  if (attempt >= attempts || isUnrecoverable(thrown)) return { next: 'dead', isSpent: true, error };
  const delayMs = retryDelay(backoffMs, attempt, jitter);
  return { next: 'retrying', isSpent: true, delayMs, error };
}

/**
 * What follows a lease that has run out. A crash takes innocent calls with it, so work is given
 * up only after it was lost while it ran alone.
 */
export function afterLoss({ attempts }: DurableHandler, work: Work): 'run' | 'alone' | 'dead' {
  if (work.losses > 1) return work.attempts >= attempts ? 'dead' : 'alone';
  return work.attempts + 1 >= attempts ? 'alone' : 'run';
}

function describe(thrown: unknown): string {
  const messages = [messageOf(thrown)];
  let cause = causeOf(thrown);
  for (; cause !== undefined && messages.length <= MAX_CAUSES; cause = causeOf(cause)) {
    messages.push(messageOf(cause));
  }
  const text = messages.map((message) => message.slice(0, MAX_ERROR_LENGTH)).join('; caused by: ');
  // The round trip through a Buffer mends half a surrogate pair, as Redis's copy would.
  return Buffer.from(text.slice(0, MAX_ERROR_LENGTH)).toString() || 'An error without a message';
}

/** Handlers can throw anything, even a revoked proxy. */
function causeOf(thrown: unknown): unknown {
  try {
    return (thrown as Error).cause;
  } catch {
    return undefined;
  }
}
