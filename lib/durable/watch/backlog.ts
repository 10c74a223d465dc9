import { SerialBatcher } from '../../core/batcher.js';
import type { Bytes } from '../../core/bytes.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { EventStore, MemoryBudget } from '../../core/memory-budget.js';
import type { Message } from '../../core/message.js';
import type { Clock } from '../../redis/clock.js';
import type { Progress } from '../../sharing/job.js';
import type { StoredWork } from '../redis-store/records.js';
import { addEvent, type KeyEvents, mayBeSuperseded, needsReading, noEvents } from './key-events.js';

const BATCH_SIZE = 1024;
/** What a key's events take in memory, without the key. */
const KEY_BYTES = 250;
const REVIEW_MS = 100;
/** While this process claims, an `expired` waits this long for a claim that makes its reading needless. */
const CLAIM_WAIT_MS = 2000;
/** An event that the leader has not recorded for this long is read here. */
const LEADER_WAIT_MS = 5000;

interface BacklogOwner {
  /** Must not reject. What still needs reading after it comes again. */
  read(batch: KeyEvents[]): Promise<void>;
  overflowed(count: number): void;
  sync(): Promise<unknown>;
}

/** One group's events from one primary, by key, until the ledger has them. It decides when they are read. */
export class Backlog implements EventStore {
  bytes = 0;
  /** From this position on, it has passed no event over. */
  since = 0;
  /** Whether another instance reads the keys. */
  isFollowing = false;
  readonly keys = new Map<Bytes, KeyEvents>();
  private readonly reads: SerialBatcher<KeyEvents>;
  private claimedAt = -Infinity;
  private reviewing: Promise<void> | undefined;

  constructor(
    private readonly budget: MemoryBudget,
    private readonly life: Lifetime,
    private readonly owner: BacklogOwner,
  ) {
    this.reads = new SerialBatcher(BATCH_SIZE, async (batch) => {
      for (const events of batch) events.isQueued = false;
      const release = this.hold(batch);
      await owner.read(batch);
      release();
    });
  }

  /** The position of the first event that the ledger may lack. */
  get firstOpen(): number {
    let first = Infinity;
    for (const { firstPosition } of this.keys.values()) first = Math.min(first, firstPosition);
    return first;
  }

  eventsOf(key: Bytes): KeyEvents {
    let events = this.keys.get(key);
    if (events) return events;
    this.keys.set(key, (events = noEvents(key)));
    this.reviewing ??= this.review();
    return events;
  }

  /** Only events take from the budget. Scans and claims bound their keys themselves. */
  add(message: Message, position: number, clock: Clock, confirmedAt: number): KeyEvents {
    const events = this.eventsOf(message.key);
    const isFirst = events.position < 0;
    addEvent(events, message, position, clock, confirmedAt);
    if (isFirst) this.count(KEY_BYTES + message.key.length);
    return events;
  }

  queue(events: KeyEvents): void {
    if (!events.isQueued) this.reads.push(events);
    events.isQueued = true;
  }

  /** If this instance reads the keys, no event waits any longer. */
  queueAll(): void {
    if (this.isFollowing) return;
    for (const events of this.keys.values()) if (needsReading(events)) this.queue(events);
  }

  /** Keeps the keys' events, as the evidence on what a claim gets. Gives the function that lets them go. */
  holdForClaim(keys: Bytes[]): () => void {
    if (keys.length > 0) this.claimedAt = performance.now();
    return this.hold(keys.map((key) => this.eventsOf(key)));
  }

  /** If the last event of the work's key is its `expired`, its outcome is to record that. */
  entrust(work: StoredWork): boolean {
    const events = this.keys.get(work.key);
    const isUnderItsKey = !work.isDisplaced && work.fencingToken === 0;
    if (!isUnderItsKey || !events?.endsInExpiry || events.expiredAt <= work.deadline) return false;
    if (mayBeSuperseded(events, work.deadline)) return false;
    events.claim = work;
    return true;
  }

  follow({ since, until }: Progress): void {
    this.isFollowing = true;
    for (const events of this.keys.values()) {
      if (events.firstPosition < since) this.queue(events);
      else if (events.position < until && isUnused(events) && !events.isUrgent) this.forget(events);
    }
  }

  /** Resolves when the keys that are queued have been read. */
  flushed(): Promise<void> {
    return this.reads.flushed();
  }

  /** Whether the reading of a key has failed, and waits for another try. */
  get hasFailed(): boolean {
    return [...this.keys.values()].some((events) => events.isUrgent && isUnused(events));
  }

  async emptied(): Promise<void> {
    await this.reviewing;
  }

  /** An event that is given up may have been a deletion, so all entries have to be checked anyway. */
  shed(): void {
    const heard = [...this.keys.values()].filter(({ position }) => position >= 0);
    this.reads.clear();
    for (const events of heard) {
      this.since = Math.max(this.since, events.position + 1);
      this.forget(events);
    }
    for (const events of this.keys.values()) if (events.isQueued) this.reads.push(events);
    this.owner.overflowed(heard.length);
  }

  private hold(all: KeyEvents[]): () => void {
    for (const events of all) events.users++;
    return () => {
      for (const events of all) {
        events.users--;
        if (isUnused(events) && !needsReading(events)) this.forget(events);
      }
    };
  }

  private async review(): Promise<void> {
    do {
      await this.life.pause(REVIEW_MS);
      // This dates the events to come, so that a key's next `expired` is not taken for its last.
      void this.owner.sync();
      const now = performance.now();
      const isClaiming = now - this.claimedAt < 3 * REVIEW_MS;
      const waitMs = this.isFollowing ? LEADER_WAIT_MS : isClaiming ? CLAIM_WAIT_MS : 0;
      for (const events of this.keys.values()) {
        if (!isUnused(events)) continue;
        if (!needsReading(events)) this.forget(events);
        else if (events.isUrgent || events.heardAt <= now - waitMs) this.queue(events);
      }
    } while (this.keys.size > 0 && !this.life.ended);
    this.reviewing = undefined;
  }

  private forget(events: KeyEvents): void {
    if (this.keys.get(events.key) !== events) return;
    this.keys.delete(events.key);
    if (events.position >= 0) this.count(-KEY_BYTES - events.key.length);
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    this.budget.add(bytes);
  }
}

function isUnused({ users, isQueued }: KeyEvents): boolean {
  return users === 0 && !isQueued;
}
