import { retryDelay } from '../../lib/core/durable.js';

const HOUR_MS = 3_600_000;

function delays(random, backoffMs, attempts) {
  return attempts.map((attempt) => retryDelay(backoffMs, attempt, random));
}

it('doubles with each attempt, and adds up to a quarter', () => {
  expect(delays(0, 1000, [1, 2, 3, 4])).toEqual([1000, 2000, 4000, 8000]);
  expect(delays(1, 1000, [1, 2, 3, 4])).toEqual([1250, 2500, 5000, 10_000]);
});

it('stops at an hour, and keeps its jitter there', () => {
  expect(delays(1, 1000, [13, 1e9])).toEqual([HOUR_MS, HOUR_MS]);
  expect(delays(0, 1000, [13, 1e9])).toEqual([0.8 * HOUR_MS, 0.8 * HOUR_MS]);
  expect(delays(1, Number.MAX_SAFE_INTEGER, [1])).toEqual([HOUR_MS]);
});

it('stays at zero without a backoff', () => {
  expect(delays(1, 0, [1, 1e9])).toEqual([0, 0]);
});

it('varies by itself', () => {
  expect(new Set(Array.from({ length: 50 }, () => retryDelay(1000, 1))).size).toBeGreaterThan(1);
});
