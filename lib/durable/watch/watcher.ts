import { SerialBatcher } from '../../core/batcher.js';
import { type Bytes, toText } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { about, hasCode, show } from '../../core/errors.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { MemoryBudget } from '../../core/memory-budget.js';
import type { Message } from '../../core/message.js';
import { timings } from '../../core/timings.js';
import type { NodeSubscriber } from '../../notifications/node-subscriber.js';
import type { Primary } from '../../redis/primary.js';
import type { KeyReading, Reconciled, Reconciler } from '../redis-store/reconciler.js';
import type { StoredWork } from '../redis-store/records.js';
import { Backlog } from './backlog.js';
import { type Conflict, DECISIONS, type Evidence, evidenceOn } from './decision.js';
import { type KeyEvents, mayBeSuperseded, noEvents, putBack, takeNews } from './key-events.js';
import { ReadThrottle } from './read-throttle.js';

export interface WatcherContext {
  handler: DurableHandler;
  reconciler: Reconciler;
  /** The group's watchers on all primaries. */
  peers: Set<Watcher>;
  /** Resolves once the group is registered. */
  ready: Promise<void>;
  life: Lifetime;
  budget: MemoryBudget;
  /** That many events, keys or values were passed over, for lack of room here or in Redis. */
  dropped(count: number): void;
  failed(error: unknown): void;
}

interface Attempt extends KeyReading {
  events: KeyEvents;
  /** That of the latest event which it covers. */
  position: number;
}

/**
 * Keeps one group's entries in line with other clients' keys on one primary. An event prompts a
 * reading of its key, and is the evidence if the key is not as its entry says.
 */
export class Watcher {
  readonly primary: Primary;
  readonly backlog: Backlog;
  /** The server's time since which it has heard every event. */
  listenedSince = Infinity;
  /** Resolves when other instances have had the time to record what this one has not heard. */
  informed: Promise<unknown> | undefined;
  private readonly largeHashes = new SerialBatcher<Bytes>(1, ([key]) => this.readLargeHash(key));
  private readonly throttle: ReadThrottle;
  private readonly skipped = new Set<'copy' | 'deadline'>();

  constructor(
    readonly subscriber: NodeSubscriber,
    readonly context: WatcherContext,
    /** Keys may have changed without an event that it has. */
    private readonly fellBehind: (watcher: Watcher) => void,
  ) {
    const { clock, life } = (this.primary = subscriber.primary);
    const { budget, peers } = context;
    this.throttle = new ReadThrottle(clock, life, budget, (key) => this.recheck(key));
    this.backlog = new Backlog(budget, context.life, {
      read: (batch) => this.read(batch),
      overflowed: (count) => this.overflowed(count),
      sync: () => subscriber.sync(),
    });
    peers.add(this);
    const unregister = budget.register(this.backlog);
    // What it has heard from a primary that is gone still has to reach the ledger.
    life.onEnd(() => void this.backlog.emptied().then(() => peers.delete(this) && unregister()));
  }

  hear(message: Message, position: number): void {
    const { backlog, throttle } = this;
    const { key, mark } = message;
    const { handler, reconciler } = this.context;
    if (mark?.groups.includes(handler.group)) {
      if (mark.dueAt !== undefined && !backlog.isFollowing) reconciler.wake(key, mark.dueAt);
      if (!backlog.keys.has(key) && !throttle.has(key)) return;
    }
    const events = backlog.add(message, position, this.primary.clock, this.subscriber.confirmedAt);
    // A throttled key is still being read here, whoever leads.
    if (events.isChanged && (!backlog.isFollowing || throttle.has(key))) backlog.queue(events);
  }

  /** Resolves when a claim would know what there is to know of its keys. */
  async readyToClaim(): Promise<void> {
    await this.subscriber.whenTried();
    await this.informed;
  }

  recheck(key: Bytes): void {
    const events = this.backlog.eventsOf(key);
    events.isChanged = events.isUrgent = true;
    this.backlog.queue(events);
  }

  /** Says which of the claimed work is in doubt, and gives that whose key was deleted in time. */
  async judge(claimed: StoredWork[]): Promise<StoredWork[]> {
    const { backlog } = this;
    const open = claimed.filter((work) => !backlog.entrust(work));
    if (open.length === 0) return open;
    const release = backlog.holdForClaim(open.map(({ key }) => key));
    // The claim may have made Redis find the keys overdue, and those events are on their way.
    const isSynced = await this.subscriber.syncOrGiveUp();
    const deleted: StoredWork[] = [];
    for (const work of open) {
      const evidence = backlog.entrust(work) ? 'expired' : this.evidenceOnWork(work);
      work.inDoubt = evidence !== 'expired' && evidence !== 'evicted';
      if (evidence === 'deleted' && isSynced && work.fencingToken === 0) deleted.push(work);
    }
    release();
    return deleted;
  }

  /** Keys that were passed over need a scan, once there is room for them. */
  async lookForRoom(): Promise<void> {
    const what = this.skipped.has('deadline') ? 'deadline' : 'copy';
    if (this.skipped.size === 0) return;
    if (!(await this.context.reconciler.hasRoom(this.primary, what))) return;
    this.skipped.clear();
    this.fellBehind(this);
  }

  /** Resolves when the keys that are queued have been read, with their large hashes. */
  async flushed(): Promise<void> {
    await this.backlog.flushed();
    await this.largeHashes.flushed();
  }

  private overflowed(count: number): void {
    this.listenedSince = Math.max(this.listenedSince, this.primary.clock.latest());
    this.context.dropped(count);
    this.fellBehind(this);
  }

  private async read(batch: KeyEvents[]): Promise<void> {
    const { ready, life } = this.context;
    await ready;
    if (life.ended) return;
    const attempts = batch.map((events): Attempt => {
      const { key, position, isStale, isUrgent } = events;
      const readsValue = (isStale || isUrgent) && this.throttle.allows(key, isUrgent);
      return { events, key, position, expiry: takeNews(events), readsValue };
    });
    const conflicts = await this.reconcile(attempts);
    if (conflicts.length === 0) return;
    // An entry that has changed meanwhile is in another conflict, to which the ruling does not apply.
    for (const attempt of await this.reconcile(await this.rule(conflicts))) putBack(attempt);
  }

  /** Gives those that have found a conflict. */
  private async reconcile(attempts: Attempt[]): Promise<Attempt[]> {
    const readAt = this.primary.clock.now();
    const findings = await this.context.reconciler.reconcile(this.primary, attempts);
    findings.forEach((finding, at) => {
      const attempt = attempts[at];
      const { events, position } = attempt;
      if (finding.result === 'conflict') return (attempt.conflict = finding.conflict);
      if (finding.result === 'failed') return this.fail(attempt, finding.error);
      events.firstPosition = events.position > position ? position + 1 : Infinity;
      this.pace(attempt.key, finding, attempt.readsValue, readAt);
    });
    return attempts.filter((_, at) => findings[at].result === 'conflict');
  }

  /** Once all events up to the reading have arrived, they tell what has happened to the key. */
  private async rule(all: Attempt[]): Promise<Attempt[]> {
    const { reconciler } = this.context;
    const isSynced = await this.subscriber.sync();
    // A key that has not gone from this primary is left to the watcher of the one that has it.
    const attempts = all.filter(
      ({ key, events }) => events.removal || reconciler.ownedSince(key, this.primary) < Infinity,
    );
    const evidence = attempts.map(({ conflict, events }) => this.evidenceOn(conflict!, events));
    const mayHaveEvicted = () => reconciler.mayHaveEvicted().catch(() => true);
    const isSure = isSynced && evidence.includes(undefined) && !(await mayHaveEvicted());
    attempts.forEach((attempt, at) => {
      const known = evidence[at] ?? (isSure ? 'nothing' : 'unsure');
      attempt.ruling = DECISIONS[attempt.conflict!.situation][known];
    });
    // Doubt stays once it is recorded, and an instance that goes on listening may have the proof.
    return attempts.filter(({ ruling }) => ruling !== 'doubt' || !this.subscriber.life.ended);
  }

  private evidenceOnWork({ key, deadline, isDisplaced }: StoredWork): Evidence | undefined {
    const events = this.backlog.keys.get(key) ?? noEvents(key);
    if (events.removal !== 'evicted' && mayBeSuperseded(events, deadline)) return 'unsure';
    // All else that is heard of its name may concern the key that has displaced it.
    if (isDisplaced) return events.replacedAt > deadline ? 'expired' : 'unsure';
    const situation = 'missing, deadline passed';
    return this.evidenceOn({ situation, deadline, isDelivered: true }, events);
  }

  private evidenceOn(conflict: Conflict, events: KeyEvents): Evidence | undefined {
    const { reconciler, peers } = this.context;
    // It may have expired on the primary that had its slot before.
    for (const { backlog } of peers) {
      const theirs = backlog.keys.get(events.key);
      if (theirs?.removal === 'expired' && theirs.expiredAt > conflict.deadline) return 'expired';
    }
    const ownedSince = reconciler.ownedSince(events.key, this.primary);
    return evidenceOn(conflict, events, Math.max(this.listenedSince, ownedSince));
  }

  private async readLargeHash(key: Bytes): Promise<void> {
    const readAt = this.primary.clock.now();
    const finding = await this.context.reconciler.reconcileLargeHash(key);
    if (finding.result === 'conflict') this.recheck(key);
    else if (finding.result === 'failed') this.throttle.retry(key, timings.retry);
    else this.pace(key, finding, true, readAt);
  }

  /** Decides when the key's value may be read again, or has to be. */
  private pace(key: Bytes, finding: Reconciled, wasRead: boolean, readAt: number): void {
    const { throttle, context } = this;
    const { result, deadline, work, isExpiryLost } = finding;
    if (isExpiryLost) context.dropped(1);
    if (deadline === undefined) return throttle.forget(key);
    const firesAt = deadline - context.handler.beforeMs;
    if (result === 'large-hash') {
      throttle.charge(key, firesAt, Infinity, readAt);
      this.largeHashes.push(key);
    } else if (result !== 'recorded') {
      this.skipped.add(result === 'no-room' ? 'deadline' : 'copy');
      if (!throttle.isSkipped(key)) context.dropped(1);
      throttle.skip(key, firesAt);
    } else if (wasRead || work > 0) {
      throttle.charge(key, firesAt, work, readAt);
    } else {
      throttle.move(key, firesAt);
    }
  }

  /** A key that cannot be read just now holds up no other. */
  private fail(attempt: Attempt, error: unknown): void {
    const { key, events, expiry } = attempt;
    if (!hasCode(error, 'REFUSED')) {
      this.context.failed(error);
      return putBack(attempt);
    }
    this.context.failed(about(`The key ${show(toText(key))} cannot be watched`, error));
    this.context.dropped(Number(!!expiry));
    if (events.removal) this.throttle.forget(key);
    else this.throttle.retry(key, timings.check);
  }
}
