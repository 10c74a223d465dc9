import { timings } from '../../lib/core/timings.js';
import { onCleanup } from './cleanup.js';

/**
 * Until the test ends, the module's background work in this process has these intervals.
 * @param {Partial<typeof timings>} changes
 */
export function useTimings(changes) {
  const before = { ...timings };
  Object.assign(timings, changes);
  onCleanup(() => Object.assign(timings, before));
}
