import type { Bytes } from '../core/bytes.js';
import type { Interest } from '../core/interest.js';
import type { Lifetime } from '../core/lifetime.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import { ExpiryTimer, type ExpiryTimerContext } from './expiry-timer.js';

/** Room for about 1,400,000. More would lengthen the pauses of garbage collection. */
const MAX_BYTES = 2 ** 28;

interface OnTimeContext extends Pick<ExpiryTimerContext, 'namespace' | 'status' | 'budget'> {
  primaryCount(): number;
}

/**
 * One primary's expiry timers, one for each database. Every instance follows the events for itself.
 * A read expires a key for all of them, so only the leader's scan is in a hurry.
 */
export class OnTime {
  /** Instances share a leader only if they agree in it. */
  readonly definition: unknown;
  private readonly timers = new Map<number, ExpiryTimer>();

  constructor(
    private readonly subscriber: NodeSubscriber,
    interests: readonly Interest[],
    context: OnTimeContext,
  ) {
    const wanted = interests.filter(({ onTime }) => onTime);
    const limit = Math.min(context.budget.deadlineLimit, MAX_BYTES);
    const databases = new Set(wanted.flatMap(({ dbs }) => dbs));
    const capacity = () => limit / (Math.max(1, context.primaryCount()) * databases.size);
    this.definition = wanted.map(({ dbs, patterns }) => [
      dbs,
      patterns.map(({ source }) => source),
    ]);
    for (const db of databases) {
      const patterns = wanted.flatMap((each) => (each.dbs.includes(db) ? each.patterns : []));
      const timer = new ExpiryTimer(subscriber.primary, { ...context, db, patterns, capacity });
      this.timers.set(db, timer);
      subscriber.life.onEnd(() => timer.close());
    }
  }

  get isNeeded(): boolean {
    return this.timers.size > 0;
  }

  get isScanning(): boolean {
    return [...this.timers.values()].some((timer) => timer.isScanning);
  }

  get deadlineCount(): number {
    return [...this.timers.values()].reduce((sum, timer) => sum + timer.deadlines.size, 0);
  }

  hear(db: number, type: string, key: Bytes): void {
    this.timers.get(db)?.hear(type, key);
  }

  resume(listening: Lifetime): void {
    for (const timer of this.timers.values())
      void timer.run(listening, this.subscriber.hearsDeadlines);
  }
}
