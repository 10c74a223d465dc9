import type { Interest } from '../core/interest.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import { ExpiryTimer, type ExpiryTimerContext } from './expiry-timer.js';

/** Room for about 1,400,000. More would lengthen the pauses of garbage collection. */
const MAX_BYTES = 2 ** 28;

interface TimersContext extends Pick<ExpiryTimerContext, 'namespace' | 'status' | 'budget'> {
  primaryCount(): number;
}

/** One primary's expiry timers, by database. All primaries and databases share the memory equally. */
export function createTimers(
  subscriber: NodeSubscriber,
  interests: readonly Interest[],
  context: TimersContext,
): Map<number, ExpiryTimer> {
  const wanted = interests.filter(({ onTime }) => onTime);
  const databases = new Set(wanted.flatMap(({ dbs }) => dbs));
  const limit = Math.min(context.budget.deadlineLimit, MAX_BYTES);
  const capacity = () => limit / (Math.max(1, context.primaryCount()) * databases.size);
  const timers = new Map<number, ExpiryTimer>();
  for (const db of databases) {
    const patterns = wanted.flatMap((each) => (each.dbs.includes(db) ? each.patterns : []));
    timers.set(db, new ExpiryTimer(subscriber, { ...context, db, patterns, capacity }));
  }
  subscriber.life.onEnd(() => timers.forEach((timer) => timer.close()));
  return timers;
}
