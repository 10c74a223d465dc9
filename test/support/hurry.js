import { jest } from '@jest/globals';
import { onCleanup } from './cleanup.js';

/**
 * Until the test ends, timers that are set for exactly `fromMs` take `toMs`.
 * @param {'setTimeout' | 'setInterval'} timer
 * @param {number} fromMs
 * @param {number} toMs
 */
export function hurry(timer, fromMs, toMs) {
  const real = globalThis[timer];
  const spy = jest
    .spyOn(globalThis, timer)
    .mockImplementation((task, ms, ...args) => real(task, ms === fromMs ? toMs : ms, ...args));
  onCleanup(() => spy.mockRestore());
}
