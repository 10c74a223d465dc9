import { Heap } from 'heap-js';

interface Timer {
  dueAt: number;
  order: number;
  fire(): void;
}

/** Timers that fire only when a test moves the time. */
export class ManualClock {
  private startedAt = Date.now();
  private followsDate = true;
  private readonly timers = new Heap<Timer>((a, b) => a.dueAt - b.dueAt || a.order - b.order);
  private elapsed = 0;
  private made = 0;

  /** Never behind the app's clock, or `{ at: Date.now() + x }` would need more than x to pass. */
  now(): number {
    if (this.followsDate) this.startedAt = Math.max(this.startedAt, Date.now() - this.elapsed);
    return this.startedAt + this.elapsed;
  }

  /** From here on only `advance` moves the time, so that deadlines made from it are exact. */
  freeze(): number {
    const now = this.now();
    this.followsDate = false;
    return now;
  }

  /** How far `advance` has moved it in all. Timers go by this, since real time moves `now()` too. */
  get advanced(): number {
    return this.elapsed;
  }

  /** Without a delay it fires at once. */
  after(delayMs: number, fire: () => void): void {
    if (delayMs <= 0) fire();
    else this.timers.push({ dueAt: this.elapsed + delayMs, order: this.made++, fire });
  }

  /** Settles after each moment, since its handlers may set timers that are due before the end. */
  async advance(ms: number, settled: () => Promise<void>): Promise<void> {
    const { timers } = this;
    const isDueBy = (time: number) => (timers.peek()?.dueAt ?? Infinity) <= time;
    await settled();
    const end = this.elapsed + ms;
    while (isDueBy(end)) {
      this.elapsed = timers.peek()!.dueAt;
      while (isDueBy(this.elapsed)) timers.pop()!.fire();
      await settled();
    }
    this.elapsed = Math.max(this.elapsed, end);
  }
}
