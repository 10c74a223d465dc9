import type { Bytes } from '../core/bytes.js';
import type { Interest } from '../core/interest.js';
import type { Lifetime } from '../core/lifetime.js';
import type { MemoryBudget } from '../core/memory-budget.js';
import type { Namespace } from '../core/namespace.js';
import type { Pattern } from '../core/pattern.js';
import type { Status } from '../core/status.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import type { Reader } from '../notifications/sharing/reading.js';
import { ExpiryTimer } from './expiry-timer.js';

/** Room for about 1,400,000. More would lengthen the pauses of garbage collection. */
const MAX_BYTES = 2 ** 28;

/** An expiry timer for each primary and database, since each primary has a clock of its own. */
export class OnTime implements Reader {
  private readonly patternsByDb = new Map<number, Pattern[]>();
  private readonly timers = new Map<NodeSubscriber, Map<number, ExpiryTimer>>();

  constructor(
    interests: readonly Interest[],
    private readonly namespace: Namespace,
    private readonly status: Status,
    private readonly budget: MemoryBudget,
  ) {
    for (const { dbs, patterns } of interests.filter(({ onTime }) => onTime)) {
      for (const db of dbs) {
        this.patternsByDb.set(db, [...(this.patternsByDb.get(db) ?? []), ...patterns]);
      }
    }
  }

  get isNeeded(): boolean {
    return this.patternsByDb.size > 0;
  }

  get definition(): unknown {
    return [...this.patternsByDb].map(([db, patterns]) => [db, patterns.map((p) => p.source)]);
  }

  /**
   * Every instance follows the events for itself. A read expires a key for all of them, so only
   * the leader's scan is in a hurry.
   */
  consumerFor(subscriber: NodeSubscriber) {
    const timers = () => [...(this.timers.get(subscriber)?.values() ?? [])];
    return { isScanning: () => timers().some((timer) => timer.isScanning) };
  }

  get deadlineCount(): number {
    const timers = [...this.timers.values()].flatMap((byDb) => [...byDb.values()]);
    return timers.reduce((sum, timer) => sum + timer.deadlines.size, 0);
  }

  hear(subscriber: NodeSubscriber, db: number, type: string, key: Bytes): void {
    if (this.isNeeded) this.timers.get(subscriber)?.get(db)?.hear(type, key);
  }

  resume(subscriber: NodeSubscriber, period: Lifetime): void {
    const timers = this.timers.get(subscriber) ?? this.createTimers(subscriber);
    for (const timer of timers.values()) void timer.run(period, subscriber.hearsDeadlines);
  }

  private createTimers(subscriber: NodeSubscriber): Map<number, ExpiryTimer> {
    const { namespace, status, budget } = this;
    const limit = Math.min(budget.deadlineLimit, MAX_BYTES);
    const capacity = () => limit / (Math.max(1, this.timers.size) * this.patternsByDb.size);
    const timers = new Map<number, ExpiryTimer>();
    for (const [db, patterns] of this.patternsByDb) {
      const context = { db, patterns, namespace, status, budget, capacity };
      timers.set(db, new ExpiryTimer(subscriber.primary, context));
    }
    this.timers.set(subscriber, timers);
    subscriber.life.onEnd(() => {
      this.timers.delete(subscriber);
      for (const timer of timers.values()) timer.close();
    });
    return timers;
  }
}
