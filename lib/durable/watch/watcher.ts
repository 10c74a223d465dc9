import { Batcher } from '../../core/batcher.js';
import { type Bytes, toText } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { about, hasCode, show } from '../../core/errors.js';
import { REMOVALS } from '../../core/event-types.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Quota } from '../../core/memory-budget.js';
import type { NodeSubscriber } from '../../notifications/node-subscriber.js';
import type { Primary } from '../../redis/primary.js';
import {
  addNews,
  createHint,
  DELETIONS,
  earliest,
  type Hint,
  HINT_BYTES,
  type News,
} from './hints.js';
import { type Case, judge } from './judge.js';
import { OwnClaims } from './own-claims.js';
import { Rereads } from './rereads.js';
import { Standby } from './standby.js';
import type { Finding, WatchStore } from './watch-store.js';

const BATCH_SIZE = 1024;
const RETRY_MS = 100;
const REFUSED_RETRY_MS = 5000;
const KEEPS_VALUE = new Set(['expire', 'persist', 'hexpire', 'hpersist', ...REMOVALS]);

export interface WatcherContext {
  handler: DurableHandler;
  store: WatchStore;
  /** Resolves once the group is registered. */
  ready: Promise<void>;
  life: Lifetime;
  /** The group's memory for keys that wait to be read, and for those that are read later. */
  quotas: { hints: Quota; rereads: Quota };
  watcherOf(primary: Primary): GroupWatcher | undefined;
  /** That many keys or values were passed over, for lack of room here or in Redis. */
  dropped: (count: number) => void;
  failed: (error: unknown) => void;
}

/** Follows what other clients do to one group's keys on one primary. An event only prompts a read. */
export class GroupWatcher {
  readonly standby: Standby;
  /** How often a key could not be read at once. */
  failures = 0;
  private readonly hints = new Map<Bytes, Hint>();
  private readonly batcher = new Batcher<Hint>(BATCH_SIZE, (hints) => this.read(hints));
  private readonly largeHashes = new Batcher<Bytes>(1, ([key]) => this.readLargeHash(key));
  private readonly rereads: Rereads;
  private readonly ownClaims: OwnClaims;
  private readonly skipped = new Set<'copy' | 'deadline'>();

  constructor(
    readonly subscriber: NodeSubscriber,
    private readonly context: WatcherContext,
  ) {
    const now = () => subscriber.primary.clock.now();
    const { life, quotas } = context;
    this.standby = new Standby(quotas.hints, (key, news) => this.queue(this.hintFor(key, news)));
    this.rereads = new Rereads(now, life, quotas.rereads, (key) => this.recheck(key));
    this.ownClaims = new OwnClaims(life, (hint, isClaimed) => {
      if (isClaimed) this.rereads.forget(hint.key);
      else if (hint.expiredSince !== undefined) this.queue(hint);
      this.letGo(hint);
    });
  }

  hasHint(key: Bytes): boolean {
    return this.hints.has(key);
  }

  /** Whether an event of the key would have to be heard even if this process has caused it. */
  isFollowing(key: Bytes): boolean {
    return this.standby.isOn || this.hints.has(key) || this.rereads.has(key);
  }

  /** Whether a deletion of the key was heard and has not reached the ledger yet. */
  isBeingDeleted(key: Bytes): boolean {
    const hint = this.hints.size > 0 ? this.hints.get(key) : undefined;
    return DELETIONS.has(hint?.type ?? this.standby.typeOf(key) ?? '');
  }

  hear(type: string, key: Bytes): void {
    const { connection: source, primary } = this.subscriber;
    const expiredSince =
      type === 'expired' && source
        ? Math.floor(primary.clock.at(source.confirmedAt)) - 1
        : undefined;
    const news = { type, source, expiredSince, isStale: !KEEPS_VALUE.has(type) };
    // A reading that is under way here needs the key's later events.
    const canWait = this.standby.isOn && !this.hints.has(key) && !this.rereads.isBeingRead(key);
    if (canWait && this.standby.keep(key, news)) return;
    this.standby.release(key);
    const hint = this.hintFor(key, news);
    if (expiredSince === undefined || hint.isQueued || hint.holders > 0) return this.queue(hint);
    hint.holders++;
    this.ownClaims.hold(hint);
  }

  recheck(key: Bytes, expiredSince?: number): void {
    this.standby.release(key);
    const hint = this.hintFor(key);
    hint.isUrgent = true;
    hint.expiredSince = earliest(hint.expiredSince, expiredSince);
    this.queue(hint);
  }

  /** This process has claimed the key's expiry, no earlier than that time of the server's. */
  claimed(key: Bytes, time: number): void {
    if (!this.standby.isOn) this.ownClaims.add(key, time);
  }

  /** Resolves when the ledger has all that was heard so far, but for keys that cannot be read. */
  async flushed(): Promise<void> {
    this.ownClaims.releaseAll();
    await this.batcher.flushed();
    // A ruling is followed by one more reading.
    await this.batcher.flushed();
    await this.largeHashes.flushed();
  }

  /** Whether keys were passed over for which there is room now. If so, they need a scan. */
  async hasRoomAgain(): Promise<boolean> {
    const what = this.skipped.has('deadline') ? 'deadline' : 'copy';
    if (this.skipped.size === 0) return false;
    if (!(await this.context.store.hasRoom(this.subscriber.primary, what))) return false;
    this.skipped.clear();
    return true;
  }

  private hintFor(key: Bytes, news?: News): Hint {
    let hint = this.hints.get(key);
    if (!hint) {
      this.hints.set(key, (hint = createHint(key)));
      this.context.quotas.hints.add(HINT_BYTES + key.length);
    }
    if (news) addNews(hint, news);
    return hint;
  }

  private queue(hint: Hint): void {
    if (!hint.isQueued) this.batcher.push(hint);
    hint.isQueued = true;
  }

  private letGo(hint: Hint): void {
    if (--hint.holders > 0 || hint.isQueued) return;
    this.hints.delete(hint.key);
    this.context.quotas.hints.add(-HINT_BYTES - hint.key.length);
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
      return { key, since, readsValue: (isStale || isUrgent) && this.rereads.admit(key, isUrgent) };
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
      this.skipped.add(result === 'no-room' ? 'deadline' : 'copy');
      if (!rereads.isSkipped(key)) this.context.dropped(1);
      rereads.skip(key, firesAt);
    } else if (wasRead || work > 0) {
      rereads.rest(key, firesAt, work, at);
    } else {
      rereads.move(key, firesAt);
    }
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
    this.failures++;
    hint.expiredSince = earliest(hint.expiredSince, since);
    hint.isUrgent = true;
    hint.holders++;
    void life.pause(RETRY_MS).then(() => {
      this.queue(hint);
      this.letGo(hint);
    });
  }
}
