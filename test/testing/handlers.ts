import { OnKeyExpired, OnKeyExpiring } from '../../lib/index.js';
import { recorder } from '../support/app.js';

export const MINUTE_MS = 60_000;
export const HOUR_MS = 3_600_000;
export const HOUR = { ttlMs: HOUR_MS };
export const NOW = { ttlMs: 0 };

/** A handler of the group `orders`. */
export const durable = ({ concurrency, ...options } = {}, body?) =>
  recorder(
    OnKeyExpired('order:<id>', { concurrency, durable: { group: 'orders', ...options } }),
    body,
  );

/** A handler of the group `remind`, which fires ten minutes before a deadline. */
export const reminder = ({ beforeMs = 10 * MINUTE_MS, ...options } = {}, body?) =>
  recorder(
    OnKeyExpiring('order:<id>', { beforeMs, durable: { group: 'remind', ...options } }),
    body,
  );

export const fail = () => {
  throw new Error('no luck');
};

/** Whether the group has just those entries, by stage. */
export async function has(groups, group, counts = {}) {
  const stats = await groups.stats(group);
  const expected = { scheduled: counts.retrying ?? 0, due: 0, running: 0, dead: 0, ...counts };
  return Object.entries(expected).every(([stage, count]) => stats[stage] === count);
}
