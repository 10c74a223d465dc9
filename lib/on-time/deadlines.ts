import { Heap } from 'heap-js';
import type { Bytes } from '../core/bytes.js';

export interface Deadline {
  key: Bytes;
  at: number;
}

/** The nearest deadlines of keys, earliest first. */
export class Deadlines {
  /** Deadlines from here on were turned away for lack of room. */
  horizon = Infinity;
  private readonly byKey = new Map<Bytes, number>();
  /** For each key, an entry no later than its deadline. Outdated ones are skipped when met. */
  private readonly heap = new Heap<Deadline>((a, b) => a.at - b.at);

  constructor(private readonly capacity: () => number) {}

  get size(): number {
    return this.byKey.size;
  }

  /** No deadline is earlier than this. */
  get next(): number {
    return this.heap.peek()?.at ?? Infinity;
  }

  set(key: Bytes, at: number): void {
    if (at >= this.horizon) return void this.delete(key);
    const previous = this.byKey.get(key) ?? Infinity;
    this.byKey.set(key, at);
    if (at >= previous) return;
    this.heap.push({ key, at });
    if (this.byKey.size > this.capacity()) this.dropFarthest();
    else this.compact();
  }

  delete(key: Bytes): number | undefined {
    const at = this.byKey.get(key);
    if (at === undefined) return undefined;
    this.byKey.delete(key);
    return at;
  }

  /** Removes and returns deadlines up to `time`. The work of one call is bounded by `limit`. */
  takeDue(time: number, limit: number): Deadline[] {
    const due: Deadline[] = [];
    for (let visits = 0; visits < 8 * limit && due.length < limit && this.next <= time; visits++) {
      const { key } = this.heap.pop()!;
      const at = this.byKey.get(key);
      if (at === undefined) continue;
      if (at > time) {
        this.heap.push({ key, at });
      } else {
        this.byKey.delete(key);
        due.push({ key, at });
      }
    }
    return due;
  }

  private compact(): void {
    if (this.heap.length > 2 * this.byKey.size + 1024) this.rebuild();
  }

  /** Makes room for a tenth at once, since sorting is dear. */
  private dropFarthest(): void {
    const kept = Math.floor(0.9 * this.capacity());
    const sorted = Float64Array.from(this.byKey.values()).sort();
    this.horizon = sorted[kept];
    let tiesKept = kept - sorted.indexOf(this.horizon);
    for (const [key, at] of this.byKey) {
      if (at > this.horizon || (at === this.horizon && tiesKept-- <= 0)) this.byKey.delete(key);
    }
    this.rebuild();
  }

  private rebuild(): void {
    this.heap.init(Array.from(this.byKey, ([key, at]) => ({ key, at })));
  }
}
