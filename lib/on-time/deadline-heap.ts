import { Heap } from 'heap-js';
import type { Bytes } from '../core/bytes.js';

export interface Deadline {
  key: Bytes;
  at: number;
}

/** The entries in the heap and in the map, their numbers, and the string's header. */
const DEADLINE_BYTES = 180;

export const bytesOf = (key: Bytes) => DEADLINE_BYTES + key.length;

/** The nearest deadlines of keys, earliest first. Making room takes time in step with its size. */
export class DeadlineHeap {
  /** Deadlines from here on were turned away for lack of room. */
  horizon = Infinity;
  /** Outdated entries count too. */
  bytes = 0;
  private readonly byKey = new Map<Bytes, number>();
  /** For each key, an entry no later than its deadline. Outdated ones are skipped when met. */
  private readonly heap = new Heap<Deadline>((a, b) => a.at - b.at);

  constructor(private readonly capacityBytes: () => number) {}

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
    this.bytes += bytesOf(key);
    const isWasteful = this.heap.length > 2 * this.byKey.size + 256;
    if (isWasteful || this.bytes > this.capacityBytes()) this.rebuild();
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
      if (at !== undefined && at > time) {
        this.heap.push({ key, at });
        continue;
      }
      this.bytes -= bytesOf(key);
      if (at === undefined) continue;
      this.byKey.delete(key);
      due.push({ key, at });
    }
    return due;
  }

  /** Takes far deadlines again. */
  reopen(): void {
    this.horizon = Infinity;
  }

  /** Drops outdated entries, and the farthest deadlines until a tenth of the room is free. */
  private rebuild(): void {
    const room = 0.9 * this.capacityBytes();
    const entries = Array.from(this.byKey, ([key, at]) => ({ key, at }));
    this.bytes = entries.reduce((sum, { key }) => sum + bytesOf(key), 0);
    if (this.bytes > room) entries.sort((a, b) => a.at - b.at);
    while (this.bytes > room) {
      const { key, at } = entries.pop()!;
      this.byKey.delete(key);
      this.bytes -= bytesOf(key);
      this.horizon = at;
    }
    this.heap.init(entries);
  }
}
