import type { ListedWork } from './store.js';

const RANKS = { running: 0, due: 1, scheduled: 1, retrying: 1, dead: 2 };

/** Text that sorts as entries are listed. */
export function placeOf({ state, nextAt, deadline, id }: ListedWork): string {
  return `${RANKS[state]} ${String(Math.max(nextAt ?? deadline, 0)).padStart(16, '0')} ${id}`;
}

export function byPlace(a: ListedWork, b: ListedWork): number {
  return placeOf(a) < placeOf(b) ? -1 : 1;
}
