import type { Bytes } from '../core/bytes.js';
import type { EntryState } from '../core/durable.js';
import type { ValueBuffer } from '../core/events.js';
import type { Consumer, ListedWork, Outcome, Work, WorkQueue } from '../durable/store.js';
import type { ManualClock } from './manual-clock.js';

export interface MemoryEntry extends Work, ListedWork {
  endsAt: number;
  /** Whether a worker has had it, or it was discarded. */
  hasFired: boolean;
  /** A reminder that was stopped while it was running or dead. */
  isWithdrawn: boolean;
}

export interface KeyState {
  value: ValueBuffer;
  deadline: number;
  /** The deadline, as `ManualClock.advanced` counts. */
  endsAt: number;
  trace: string;
}

type MemoryWork = MemoryEntry & { entry: MemoryEntry };

let lastId = 0;

/** One durable group's entries, and the queue from which the real worker claims them. */
export class MemoryGroup implements WorkQueue {
  readonly latencyMs = 0;
  isPaused = false;
  readonly entries = new Set<MemoryEntry>();
  /** Per key whose deadline is ahead, its entry: one that waits, or a reminder that has fired. */
  private readonly byKey = new Map<Bytes, MemoryEntry>();
  private readonly due = new Set<MemoryEntry>();
  private consumer: Consumer | undefined;
  /** Nothing is claimed ahead, so that a pause or a cancellation has its effect at once. */
  private freeSlots = 0;

  constructor(
    private readonly beforeMs: number,
    private readonly keepsValue: boolean,
    private readonly clock: ManualClock,
  ) {}

  get hasWorker(): boolean {
    return this.consumer !== undefined;
  }

  get isDue(): boolean {
    return this.due.size > 0 && !this.isPaused && this.freeSlots > 0;
  }

  get isUnattended(): boolean {
    return this.due.size > 0 && !this.isPaused && !this.hasWorker;
  }

  serve(consumer: Consumer | undefined, concurrency: number): void {
    this.consumer = consumer;
    this.freeSlots = concurrency;
  }

  timeLeft({ endsAt }: MemoryWork): number {
    return endsAt - this.clock.advanced;
  }

  mayStart(): boolean {
    return !this.isPaused;
  }

  setPaused(isPaused: boolean): void {
    this.isPaused = isPaused;
    this.consumer?.wake();
  }

  /** The key has a new deadline. */
  schedule(key: Bytes, state: KeyState): void {
    const old = this.byKey.get(key);
    const delayMs = state.endsAt - this.clock.advanced - this.beforeMs;
    if (old?.hasFired && delayMs <= 0) return moveDeadline(old, state);
    this.cancel(key);
    const entry = this.create(key, state);
    this.byKey.set(key, entry);
    if (this.beforeMs > 0) this.after(delayMs, entry);
  }

  cancel(key: Bytes): void {
    const entry = this.byKey.get(key);
    this.byKey.delete(key);
    if (entry?.state === 'running' || entry?.state === 'dead') entry.isWithdrawn = true;
    else if (entry) this.remove(entry);
  }

  /** The key has expired, with that state. */
  expire(key: Bytes, state: KeyState): void {
    const entry = this.byKey.get(key) ?? (this.beforeMs > 0 ? undefined : this.create(key, state));
    this.byKey.delete(key);
    if (!entry) return;
    moveDeadline(entry, state);
    if (this.beforeMs === 0 && this.keepsValue) entry.value = state.value;
    // If it is a reminder, the worker drops it.
    if (entry.state === 'scheduled' || entry.state === 'retrying') this.run(entry);
  }

  /** Makes the entry due now. */
  run(entry: MemoryEntry): void {
    if (!this.entries.has(entry) || entry.isWithdrawn) return this.remove(entry);
    if (entry.state === 'dead') entry.attempts = 0;
    this.move(entry, 'due', Math.min(entry.nextAt ?? Infinity, this.clock.now()));
    this.due.add(entry);
    this.consumer?.wake();
  }

  remove(entry: MemoryEntry): void {
    entry.hasFired = true;
    this.entries.delete(entry);
    this.due.delete(entry);
  }

  async claim(limit: number): Promise<void> {
    const claimed: MemoryEntry[] = [];
    for (const entry of this.due) {
      if (claimed.push(entry) === Math.min(limit, this.freeSlots)) break;
    }
    this.freeSlots -= claimed.length;
    for (const entry of claimed) {
      entry.hasFired = true;
      this.due.delete(entry);
      this.move(entry, 'running');
    }
    this.consumer?.claimed(
      claimed.map((entry) => ({ ...entry, value: copyOf(entry.value), entry })),
      performance.now(),
    );
  }

  /** No lease runs out in memory. */
  async reclaim(): Promise<void> {}

  async renew(): Promise<boolean> {
    return true;
  }

  settle({ entry }: MemoryWork, outcome: Outcome): void {
    const { next, isSpent = false, error = entry.error } = outcome;
    // Or a handler that always throws `RetryLater(0)` would never let the test go on.
    const delayMs = Math.max(outcome.delayMs ?? 0, Number(next === 'retrying' && !isSpent));
    this.freeSlots++;
    entry.attempts += Number(isSpent);
    entry.error = error;
    if (next === 'done' || entry.isWithdrawn) return this.remove(entry);
    if (next === 'dead' || next === 'unmatched') return this.move(entry, 'dead');
    this.move(entry, 'retrying', this.clock.now() + delayMs);
    this.after(delayMs, entry);
  }

  async flushed(): Promise<void> {}

  private create(key: Bytes, { value, deadline, endsAt, trace }: KeyState): MemoryEntry {
    const entry: MemoryEntry = {
      // Shaped as the ids in Redis are, and sorting in the order of their making.
      id: String(++lastId).padStart(21, '0'),
      key,
      deadline,
      endsAt,
      trace,
      value: this.keepsValue ? value : undefined,
      state: 'scheduled',
      nextAt: deadline - this.beforeMs,
      attempts: 0,
      error: '',
      losses: 0,
      inDoubt: false,
      hasFired: false,
      isWithdrawn: false,
    };
    this.entries.add(entry);
    return entry;
  }

  /** Runs the entry then, unless something else has become of it. */
  private after(delayMs: number, entry: MemoryEntry): void {
    const { state, nextAt, attempts } = entry;
    this.clock.after(delayMs, () => {
      const isSame =
        entry.state === state && entry.nextAt === nextAt && entry.attempts === attempts;
      if (isSame) this.run(entry);
    });
  }

  private move(entry: MemoryEntry, state: EntryState, nextAt?: number): void {
    entry.state = state;
    entry.nextAt = nextAt;
  }
}

function moveDeadline(entry: MemoryEntry, { deadline, endsAt }: KeyState): void {
  entry.deadline = deadline;
  entry.endsAt = endsAt;
}

/** What a handler does to its bytes must not reach the next attempt. */
export function copyOf(value: ValueBuffer): ValueBuffer {
  if (!Array.isArray(value)) return value && Buffer.from(value);
  return value.map(([field, content]) => [Buffer.from(field), Buffer.from(content)]);
}
