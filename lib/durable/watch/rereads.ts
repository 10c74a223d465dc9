import type { Bytes } from '../../core/bytes.js';
import type { Lifetime } from '../../core/lifetime.js';
import { MAX_TIMER_MS } from '../../core/validation.js';
import { NEAR_MS } from './watch-store.js';

/** One key's value is read at 256 KB a second at most. */
const BYTES_PER_MS = 256;
const MIN_REST_MS = 4;
/** A busy key is read this long before its time, so as to have every write up to 100 ms before. */
const LAST_READ_MS = 95;
const MAX_WAITS = 250_000;

interface Wait {
  /** Times of the server's. */
  readAt: number;
  until: number;
  /** It ends this long before the key's time at the latest. */
  leadMs: number;
  /** Whether the key is read when the wait ends. */
  isOwed: boolean;
  timer: NodeJS.Timeout | undefined;
}

/** Keys whose value is left alone for now: it was just read, or there is no room for it. */
export class Rereads {
  private readonly waits = new Map<Bytes, Wait>();

  constructor(
    private readonly now: () => number,
    life: Lifetime,
    private readonly reread: (key: Bytes) => void,
  ) {
    life.onEnd(() => {
      for (const { timer } of this.waits.values()) clearTimeout(timer);
    });
  }

  has(key: Bytes): boolean {
    return this.waits.has(key);
  }

  /** Whether the key is waiting for room. */
  isSkipped(key: Bytes): boolean {
    return this.waits.get(key)?.leadMs === NEAR_MS * 0.9;
  }

  /** Gives whether the value is to be left alone. If so, it is read later. */
  defer(key: Bytes): boolean {
    const wait = this.waits.get(key);
    if (wait) wait.isOwed = true;
    return wait !== undefined;
  }

  /** The value has been read, at that cost; or is being read, if the cost is infinite. */
  rest(key: Bytes, firesAt: number, bytes: number, readAt = this.now()): void {
    const isOwed =
      this.waits.get(key)?.until === Infinity && !this.isSkipped(key) && this.owes(key);
    const ms = bytes / BYTES_PER_MS;
    if (ms < MIN_REST_MS && !isOwed) return this.forget(key);
    this.wait(key, firesAt, { readAt, until: this.now() + ms, leadMs: LAST_READ_MS, isOwed });
  }

  /** There was no room, so the key is read shortly before its time. */
  skip(key: Bytes, firesAt: number): void {
    const wait = { readAt: this.now(), until: Infinity, leadMs: NEAR_MS * 0.9, isOwed: true };
    if (firesAt - wait.readAt > wait.leadMs) this.wait(key, firesAt, wait);
    else this.forget(key);
  }

  /** The key could not be read, and is tried again. */
  retry(key: Bytes, ms: number): void {
    const readAt = this.now();
    this.wait(key, -Infinity, { readAt, until: readAt + ms, leadMs: 0, isOwed: true });
  }

  /** The key has a new deadline. */
  move(key: Bytes, firesAt: number): void {
    const wait = this.waits.get(key);
    if (wait) this.wait(key, firesAt, wait);
  }

  forget(key: Bytes): void {
    clearTimeout(this.waits.get(key)?.timer);
    this.waits.delete(key);
  }

  private owes(key: Bytes): boolean {
    return this.waits.get(key)?.isOwed ?? false;
  }

  private wait(key: Bytes, firesAt: number, settings: Omit<Wait, 'timer'>): void {
    this.forget(key);
    if (this.waits.size >= MAX_WAITS) return;
    const lastAt = firesAt - settings.leadMs;
    // A wait for room ends before the key's time, even if that has moved to just after the reading.
    const needsLast = lastAt > settings.readAt || settings.leadMs > LAST_READ_MS;
    const endsAt = needsLast ? Math.min(settings.until, lastAt) : settings.until;
    const wait: Wait = { ...settings, timer: undefined };
    const end = () => {
      this.waits.delete(key);
      if (wait.isOwed) this.reread(key);
    };
    wait.timer = setTimeout(end, Math.min(Math.max(endsAt - this.now(), 0), MAX_TIMER_MS)).unref();
    this.waits.set(key, wait);
  }
}
