import { cleanup, cleanupMark } from './cleanup.js';

/**
 * For steps that must end before a real deadline. They give a falsy value if they were too slow,
 * and then run again with twice the time, after all that they had started has been ended.
 * @template T
 * @param {number} firstMs
 * @param {(ms: number) => Promise<T>} steps
 * @returns {Promise<Exclude<T, false | undefined>>}
 */
export async function inTime(firstMs, steps) {
  for (let ms = firstMs; ms < 60_000; ms *= 2) {
    const mark = cleanupMark();
    const result = await steps(ms);
    if (result) return result;
    await cleanup(mark);
  }
  throw new Error('The steps missed every deadline.');
}
