import { inFreshContext } from './context.js';
import { renewed } from './renewed.js';
import { MAX_TIMER_MS } from './timings.js';

/** Times out items that all get the same time, with one timer however many they are. */
export class Timeouts<Item> {
  /** Oldest first, each with its start as `performance.now()` gives it. */
  items = new Map<Item, number>();
  private hasTimer = false;

  constructor(
    private readonly ms: number,
    /** The item has been taken off by then. */
    private readonly timedOut: (item: Item, startedAt: number) => void,
  ) {}

  add(item: Item, startedAt = performance.now()): void {
    this.items = renewed(this.items).set(item, startedAt);
    if (!this.hasTimer) this.checkAt(startedAt + this.ms);
  }

  private check(): void {
    const now = performance.now();
    for (const [item, startedAt] of this.items) {
      if (startedAt + this.ms > now) break;
      this.items.delete(item);
      this.timedOut(item, startedAt);
    }
    const [oldest] = this.items.values();
    if (oldest === undefined) this.hasTimer = false;
    else this.checkAt(oldest + this.ms);
  }

  /** The timer outlasts the items, so it must hold neither the process nor their context. */
  private checkAt(time: number): void {
    const ms = Math.min(Math.max(Math.ceil(time - performance.now()), 0), MAX_TIMER_MS);
    this.hasTimer = true;
    inFreshContext(() => setTimeout(() => this.check(), ms)).unref();
  }
}
