import type { Bytes } from '../../core/bytes.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { MemoryBudget } from '../../core/memory-budget.js';
import { MAX_TIMER_MS } from '../../core/timings.js';
import type { Clock } from '../../redis/clock.js';

/** One key's value is read at 256 KB a second at most. */
const BYTES_PER_MS = 256;
const MIN_WAIT_MS = 4;
/** A wait ends this long before the key's time, while even a busy process is in time to read it. */
const NEAR_READ_MS = 900;
/** And again this long before, so that the value has every write up to 100 ms before. */
const LAST_READ_MS = 95;
/** What a wait and its timer take in memory, without the key. */
const WAIT_BYTES = 400;

interface Wait {
  /** When the key was last read, on the server's clock. */
  readAt: number;
  until: number;
  /** Whether it waits for room. */
  isSkipped: boolean;
  /** Whether the key is read when the wait ends. */
  mustRead: boolean;
  timer?: NodeJS.Timeout;
}

/** Keys whose value is left alone for now: it was just read, or there is no room for it. */
export class ReadThrottle {
  private readonly waits = new Map<Bytes, Wait>();

  constructor(
    private readonly clock: Clock,
    life: Lifetime,
    private readonly budget: MemoryBudget,
    private readonly reread: (key: Bytes) => void,
  ) {
    life.onEnd(() => this.waits.forEach((_, key) => this.forget(key)));
  }

  has(key: Bytes): boolean {
    return this.waits.has(key);
  }

  isSkipped(key: Bytes): boolean {
    return this.waits.get(key)?.isSkipped ?? false;
  }

  /** Gives whether a value that may have changed is read now. If not, it is read later. */
  allows(key: Bytes, isUrgent: boolean): boolean {
    const wait = this.waits.get(key);
    if (wait) wait.mustRead = !isUrgent;
    return isUrgent || !wait;
  }

  /** The value has been read, at that cost; or is being read, if the cost is infinite. */
  charge(key: Bytes, firesAt: number, bytes: number, readAt: number): void {
    const mustRead = this.waits.get(key)?.mustRead ?? false;
    const ms = bytes / BYTES_PER_MS;
    if (ms < MIN_WAIT_MS && !mustRead) this.forget(key);
    else
      this.wait(key, firesAt, { readAt, until: this.clock.now() + ms, isSkipped: false, mustRead });
  }

  /** There was no room, so the key is read shortly before its time. */
  skip(key: Bytes, firesAt: number): void {
    const readAt = this.clock.now();
    if (firesAt - readAt <= NEAR_READ_MS) this.forget(key);
    else this.wait(key, firesAt, { readAt, until: Infinity, isSkipped: true, mustRead: true });
  }

  /** The key could not be read, and is tried again. */
  retry(key: Bytes, ms: number): void {
    const readAt = this.clock.now();
    this.wait(key, Infinity, { readAt, until: readAt + ms, isSkipped: false, mustRead: true });
  }

  /** The key has a new deadline. */
  move(key: Bytes, firesAt: number): void {
    const wait = this.waits.get(key);
    if (wait) this.wait(key, firesAt, wait);
  }

  forget(key: Bytes): void {
    clearTimeout(this.waits.get(key)?.timer);
    if (this.waits.delete(key)) this.count(-WAIT_BYTES - key.length);
  }

  private wait(key: Bytes, firesAt: number, wait: Wait): void {
    const isNew = !this.waits.has(key);
    // Waits after a reading are short and keep Redis from being swamped, so they have half of the room to themselves.
    const room = this.budget.limit / (wait.isSkipped ? 16 : 8);
    if (isNew && this.budget.throttled >= room) return;
    this.forget(key);
    const isAhead = (at: number) => wait.isSkipped || at > wait.readAt;
    const lastAt = [firesAt - NEAR_READ_MS, firesAt - LAST_READ_MS].find(isAhead) ?? Infinity;
    const ms = Math.min(wait.until, lastAt) - this.clock.now();
    const delay = Math.min(Math.max(ms, 0), MAX_TIMER_MS);
    wait.timer = setTimeout(this.end, delay, key).unref();
    this.waits.set(key, wait);
    this.count(WAIT_BYTES + key.length);
  }

  private count(bytes: number): void {
    this.budget.throttled += bytes;
    this.budget.add(bytes);
  }

  private readonly end = (key: Bytes): void => {
    const { mustRead } = this.waits.get(key)!;
    this.forget(key);
    if (mustRead) this.reread(key);
  };
}
