import { Batcher } from '../../core/batcher.js';
import { type Bytes, toText } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { about, hasCode, show } from '../../core/errors.js';
import { REMOVALS } from '../../core/event-types.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { NodeSubscriber } from '../../notifications/node-subscriber.js';
import type { Primary } from '../../redis/primary.js';
import { createHint, DELETIONS, earliest, type Hint } from './hints.js';
import { type Case, judge } from './judge.js';
import { Rereads } from './rereads.js';
import type { Finding, WatchStore } from './watch-store.js';

const BATCH_SIZE = 1024;
const MAX_HINTS = 1_000_000;
const RETRY_MS = 100;
const REFUSED_RETRY_MS = 5000;
/** An `expired` waits this long for this process's own claim, which would leave nothing to do. */
const CLAIM_WAIT_MS = 20;
const KEEPS_VALUE = new Set(['expire', 'persist', 'hexpire', 'hpersist', ...REMOVALS]);

export interface WatcherContext {
  handler: DurableHandler;
  store: WatchStore;
  /** Resolves once the group is registered. */
  ready: Promise<void>;
  life: Lifetime;
  watcherOf(primary: Primary): GroupWatcher | undefined;
  /** That many keys or values were passed over, for lack of room here or in Redis. */
  dropped: (count: number) => void;
  failed: (error: unknown) => void;
}

/** Follows what other clients do to one group's keys on one primary. An event only prompts a read. */
export class GroupWatcher {
  private readonly hints = new Map<Bytes, Hint>();
  private readonly batcher = new Batcher<Hint>(BATCH_SIZE, (hints) => this.read(hints));
  private readonly largeHashes = new Batcher<Bytes>(1, ([key]) => this.readLargeHash(key));
  private readonly rereads: Rereads;
  /** Expiries that wait for a claim, and claims that wait for their event: the newer, the older. */
  private expiries: [Hint[], Hint[]] = [[], []];
  private claims: [Map<Bytes, number>, Map<Bytes, number>] = [new Map(), new Map()];
  private isAging = false;
  private readonly skipped = new Set<'copy' | 'deadline'>();

  constructor(
    readonly subscriber: NodeSubscriber,
    private readonly context: WatcherContext,
  ) {
    const now = () => subscriber.primary.clock.now();
    this.rereads = new Rereads(now, context.life, (key) => this.recheck(key));
  }

  /** Whether an event of the key would have to be heard even if this process has caused it. */
  isFollowing(key: Bytes): boolean {
    return this.hints.has(key) || this.rereads.has(key);
  }

  /** Whether a deletion of the key was heard and has not reached the ledger yet. */
  isBeingDeleted(key: Bytes): boolean {
    return this.hints.size > 0 && DELETIONS.has(this.hints.get(key)?.type ?? '');
  }

  hear(type: string, key: Bytes): void {
    const { connection, primary } = this.subscriber;
    const hint = this.hintFor(key);
    if (!hint) return;
    hint.type = type;
    hint.source = connection;
    hint.isStale ||= !KEEPS_VALUE.has(type);
    if (type !== 'expired' || !connection) return this.queue(hint);
    const since = Math.floor(primary.clock.at(connection.confirmedAt)) - 1;
    hint.expiredSince = earliest(hint.expiredSince, since);
    if (hint.isQueued || hint.holders > 0) return this.queue(hint);
    hint.holders++;
    this.expiries[0].push(hint);
    void this.age();
  }

  recheck(key: Bytes, expiredSince?: number): void {
    const hint = this.hintFor(key);
    if (!hint) return;
    hint.isUrgent = true;
    hint.expiredSince = earliest(hint.expiredSince, expiredSince);
    this.queue(hint);
  }

  /** This process has claimed the key's expiry, no earlier than that time of the server's. */
  claimed(key: Bytes, time: number): void {
    this.claims[0].set(key, time);
    void this.age();
  }

  /** Resolves when the ledger has all that was heard so far, but for keys that cannot be read. */
  async flushed(): Promise<void> {
    for (const hint of this.expiries.flat()) this.release(hint);
    this.expiries = [[], []];
    await this.batcher.flushed();
    // A ruling is followed by one more reading.
    await this.batcher.flushed();
    await this.largeHashes.flushed();
  }

  /** Whether keys were passed over for which there is room now. If so, they need a scan. */
  async hasRoomAgain(): Promise<boolean> {
    const what = this.skipped.has('deadline') ? 'deadline' : 'copy';
    if (this.skipped.size === 0 || this.hints.size > MAX_HINTS / 2) return false;
    if (!(await this.context.store.hasRoom(this.subscriber.primary, what))) return false;
    this.skipped.clear();
    return true;
  }

  private hintFor(key: Bytes): Hint | undefined {
    let hint = this.hints.get(key);
    if (!hint && this.hints.size >= MAX_HINTS) this.skip('deadline');
    else if (!hint) this.hints.set(key, (hint = createHint(key)));
    return hint;
  }

  private queue(hint: Hint): void {
    if (!hint.isQueued) this.batcher.push(hint);
    hint.isQueued = true;
  }

  private letGo(hint: Hint): void {
    if (--hint.holders === 0 && !hint.isQueued) this.hints.delete(hint.key);
  }

  private async age(): Promise<void> {
    if (this.isAging) return;
    this.isAging = true;
    const hasAny = () => [...this.expiries.map((e) => e.length), ...this.claims.map((c) => c.size)];
    while (hasAny().some(Boolean) && !this.context.life.ended) {
      await this.context.life.pause(CLAIM_WAIT_MS);
      for (const hint of this.expiries[1]) this.release(hint);
      // An event that has just come is matched while its claim is still remembered.
      const unclaimed = this.expiries[0].filter(
        (hint) => !this.isClaimed(hint) || this.release(hint),
      );
      this.expiries = [[], unclaimed];
      this.claims = [new Map(), this.claims[0]];
    }
    this.isAging = false;
  }

  private isClaimed({ key, expiredSince = Infinity, isStale, isUrgent }: Hint): boolean {
    const time = this.claims[0].get(key) ?? this.claims[1].get(key) ?? -Infinity;
    return time >= expiredSince && !isStale && !isUrgent;
  }

  private release(hint: Hint): false {
    if (hint.expiredSince !== undefined && !this.isClaimed(hint)) this.queue(hint);
    else this.rereads.forget(hint.key);
    this.letGo(hint);
    return false;
  }

  private async read(hints: Hint[]): Promise<void> {
    const { store, ready, life } = this.context;
    await ready;
    if (life.ended) return;
    const readings = hints.map((hint) => {
      const { key, expiredSince: since, isStale, isUrgent } = hint;
      Object.assign(hint, { expiredSince: undefined, isStale: false, isUrgent: false });
      hint.isQueued = false;
      hint.holders++;
      return { key, since, readsValue: isUrgent || (isStale && !this.rereads.defer(key)) };
    });
    const readAt = this.subscriber.primary.clock.now();
    const findings = await store.follow(this.subscriber.primary, readings);
    const cases: Case[] = [];
    findings.forEach((finding, at) => {
      const [hint, { since, readsValue }] = [hints[at], readings[at]];
      if (finding.result === 'conflict') cases.push({ hint, conflict: finding.conflict, since });
      else if (finding.result === 'failed') this.retry(hint, since, finding.error);
      else this.note(hint.key, finding, readsValue, readAt);
    });
    if (cases.length > 0) await this.resolve(cases);
    for (const hint of hints) this.letGo(hint);
  }

  private async resolve(all: Case[]): Promise<void> {
    const { store, dropped } = this.context;
    // Only a key's own primary has the events that tell what happened to it.
    const cases = all.filter(({ conflict }) => conflict.primary === this.subscriber.primary);
    for (const { hint, conflict, since } of all) {
      if (conflict.primary === this.subscriber.primary) continue;
      this.context.watcherOf(conflict.primary)?.recheck(hint.key, since);
    }
    try {
      const rulings = await judge(cases, this.subscriber, store);
      dropped(await store.rule(rulings));
      rulings.forEach(({ key, conflict, entry }, at) => {
        // That `expired` is accounted for by this ruling.
        if (entry === 'expired' && !conflict.isAlive) cases[at].hint.expiredSince = undefined;
        if (conflict.isAlive) this.recheck(key);
        else this.rereads.forget(key);
      });
    } catch (error) {
      for (const { hint, since } of cases) this.retry(hint, since, error);
    }
  }

  private async readLargeHash(key: Bytes): Promise<void> {
    const readAt = this.subscriber.primary.clock.now();
    const finding = await this.context.store.followLargeHash(key);
    if (finding.result === 'conflict') this.recheck(key);
    else if (finding.result === 'failed') this.rereads.retry(key, RETRY_MS);
    else this.note(key, finding, true, readAt);
  }

  private note(
    key: Bytes,
    finding: Extract<Finding, { work: number }>,
    wasRead: boolean,
    at: number,
  ) {
    const { rereads } = this;
    const { result, deadline, work } = finding;
    if (deadline === undefined) return rereads.forget(key);
    const firesAt = deadline - this.context.handler.beforeMs;
    if (result === 'large-hash') {
      rereads.rest(key, firesAt, Infinity, at);
      this.largeHashes.push(key);
    } else if (result !== 'followed') {
      this.skip(result === 'no-room' ? 'deadline' : 'copy', rereads.isSkipped(key) ? 0 : 1);
      rereads.skip(key, firesAt);
    } else if (wasRead || work > 0) {
      rereads.rest(key, firesAt, work, at);
    } else {
      rereads.move(key, firesAt);
    }
  }

  private skip(what: 'copy' | 'deadline', count = 1): void {
    this.skipped.add(what);
    this.context.dropped(count);
  }

  /** A key that cannot be read just now holds up no other. */
  private retry(hint: Hint, since: number | undefined, error: unknown): void {
    const { life, failed, dropped } = this.context;
    if (hasCode(error, 'REFUSED')) {
      failed(about(`The key ${show(toText(hint.key))} cannot be watched`, error));
      if (!REMOVALS.has(hint.type!)) return this.rereads.retry(hint.key, REFUSED_RETRY_MS);
      this.rereads.forget(hint.key);
      return dropped(Number(since !== undefined));
    }
    failed(error);
    hint.expiredSince = earliest(hint.expiredSince, since);
    hint.isUrgent = true;
    hint.holders++;
    void life.pause(RETRY_MS).then(() => {
      this.queue(hint);
      this.letGo(hint);
    });
  }
}
