import { type Bytes, hashOf } from '../core/bytes.js';
import { type Deadline, DeadlineHeap } from './deadline-heap.js';

/** About 6,000 deadlines, which take a millisecond or two to sort. */
const HEAP_BYTES = 2 ** 20;

/**
 * The nearest deadlines of keys. They are spread over many small heaps, because growing one large
 * map, or making room in it, would stall the process.
 */
export class Deadlines {
  private readonly heaps: DeadlineHeap[];

  constructor(capacityBytes: () => number) {
    const length = Math.ceil(capacityBytes() / HEAP_BYTES);
    this.heaps = Array.from({ length }, () => new DeadlineHeap(() => capacityBytes() / length));
  }

  get size(): number {
    return this.heaps.reduce((sum, { size }) => sum + size, 0);
  }

  get bytes(): number {
    return this.heaps.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  get next(): number {
    return this.heaps.reduce((least, { next }) => Math.min(least, next), Infinity);
  }

  /** Deadlines from here on may have been turned away for lack of room. */
  get horizon(): number {
    return this.heaps.reduce((least, { horizon }) => Math.min(least, horizon), Infinity);
  }

  set(key: Bytes, at: number): void {
    this.heapOf(key).set(key, at);
  }

  delete(key: Bytes): number | undefined {
    return this.heapOf(key).delete(key);
  }

  /** Removes and returns up to `limit` deadlines that are no later than `time`. */
  takeDue(time: number, limit: number): Deadline[] {
    const due: Deadline[] = [];
    const ready = this.heaps.filter(({ next }) => next <= time).sort((a, b) => a.next - b.next);
    for (const heap of ready) {
      const part = Math.min(Math.ceil(limit / ready.length), limit - due.length);
      due.push(...heap.takeDue(time, part));
    }
    return due;
  }

  /** Takes far deadlines again. */
  reopen(): void {
    for (const heap of this.heaps) heap.reopen();
  }

  private heapOf(key: Bytes): DeadlineHeap {
    return this.heaps[Math.floor((hashOf(key) / 2 ** 32) * this.heaps.length)];
  }
}
