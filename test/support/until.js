import { setTimeout as pause } from 'node:timers/promises';

const PENDING = Symbol('pending');

/**
 * Polls until the condition gives a truthy value, and resolves with that value.
 * A throw counts as "not yet"; the last one is reported on time-out.
 * @template T
 * @param {() => T | Promise<T>} condition
 * @param {{ timeoutMs?: number, intervalMs?: number, message?: string | (() => string) }} [options]
 * @returns {Promise<Exclude<T, false | null | undefined>>}
 */
export async function until(condition, { timeoutMs = 10_000, intervalMs = 10, message } = {}) {
  let timer;
  const deadline = new Promise((resolve) => {
    timer = setTimeout(resolve, timeoutMs, PENDING);
  });
  let lastError;
  try {
    do {
      try {
        // Raced, because a command sent to a dead server may never settle.
        const value = await Promise.race([condition(), deadline]);
        if (value === PENDING) break;
        if (value) return value;
        lastError = undefined;
      } catch (error) {
        lastError = error;
      }
    } while ((await Promise.race([pause(intervalMs), deadline])) !== PENDING);
  } finally {
    clearTimeout(timer);
  }
  const awaited = typeof message === 'function' ? message() : (message ?? String(condition));
  const reason = lastError ? `\nLast error: ${lastError.message}` : '';
  throw new Error(`Timed out after ${timeoutMs} ms waiting for: ${awaited}${reason}`);
}
