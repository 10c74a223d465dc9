import type { Bytes } from '../core/bytes.js';
import type { Interest } from '../core/interest.js';
import type { Namespace } from '../core/namespace.js';
import type { Pattern } from '../core/pattern.js';
import type { Reporter } from '../core/reporter.js';
import type { Lifetime } from '../core/lifetime.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import { ExpiryTimer } from './expiry-timer.js';

const MAX_DEADLINES = 1_000_000;

/** An expiry timer for each primary and database, since each primary has a clock of its own. */
export class OnTime {
  private readonly patternsByDb = new Map<number, Pattern[]>();
  private readonly timers = new Map<NodeSubscriber, Map<number, ExpiryTimer>>();

  constructor(
    interests: readonly Interest[],
    private readonly namespace: Namespace,
    private readonly reporter: Reporter,
  ) {
    for (const { dbs, patterns } of interests.filter(({ onTime }) => onTime)) {
      for (const db of dbs) {
        this.patternsByDb.set(db, [...(this.patternsByDb.get(db) ?? []), ...patterns]);
      }
    }
  }

  status(): { deadlines: number; isScanning: boolean } {
    const timers = [...this.timers.values()].flatMap((byDb) => [...byDb.values()]);
    return {
      deadlines: timers.reduce((sum, timer) => sum + timer.deadlines.size, 0),
      isScanning: timers.some((timer) => timer.isScanning),
    };
  }

  hear(subscriber: NodeSubscriber, db: number, type: string, key: Bytes): void {
    if (this.patternsByDb.size > 0) this.timers.get(subscriber)?.get(db)?.hear(type, key);
  }

  resume(subscriber: NodeSubscriber, period: Lifetime): void {
    const timers = this.timers.get(subscriber) ?? this.createTimers(subscriber);
    for (const timer of timers.values()) void timer.run(period, subscriber.hearsDeadlines);
  }

  private createTimers(subscriber: NodeSubscriber): Map<number, ExpiryTimer> {
    const { namespace, reporter } = this;
    const capacity = () => MAX_DEADLINES / (Math.max(1, this.timers.size) * this.patternsByDb.size);
    const timers = new Map<number, ExpiryTimer>();
    for (const [db, patterns] of this.patternsByDb) {
      const context = { db, patterns, namespace, reporter, capacity };
      timers.set(db, new ExpiryTimer(subscriber.primary, context));
    }
    this.timers.set(subscriber, timers);
    subscriber.life.onEnd(() => this.timers.delete(subscriber));
    return timers;
  }
}
