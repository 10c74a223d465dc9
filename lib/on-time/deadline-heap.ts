import type { Bytes } from '../core/bytes.js';

export interface Deadline {
  key: Bytes;
  at: number;
}

/** The string's header, and its places in the map and the arrays, which grow in steps. */
const DEADLINE_BYTES = 150;

export const bytesOf = (key: Bytes) => DEADLINE_BYTES + key.length;

/**
 * The nearest deadlines of keys, as a binary heap. It has no object per deadline besides the key,
 * since a million of those make the garbage collector stall the process.
 */
export class DeadlineHeap {
  /** Deadlines from here on were turned away for lack of room. */
  horizon = Infinity;
  bytes = 0;
  private readonly places = new Map<Bytes, number>();
  private readonly keys: Bytes[] = [];
  private readonly times: number[] = [];

  constructor(private readonly capacityBytes: () => number) {}

  get size(): number {
    return this.keys.length;
  }

  get next(): number {
    return this.size > 0 ? this.times[0] : Infinity;
  }

  set(key: Bytes, at: number): void {
    if (at >= this.horizon) return void this.delete(key);
    const place = this.places.get(key);
    if (place !== undefined) return this.sift(place, this.keys[place], at);
    this.keys.push(key);
    this.times.push(at);
    this.sift(this.size - 1, key, at);
    this.bytes += bytesOf(key);
    if (this.bytes > this.capacityBytes()) this.dropFarthest();
  }

  delete(key: Bytes): number | undefined {
    const place = this.places.get(key);
    if (place === undefined) return undefined;
    const at = this.times[place];
    const [lastKey, lastAt] = [this.keys.pop()!, this.times.pop()!];
    this.places.delete(key);
    this.bytes -= bytesOf(key);
    if (place < this.size) this.sift(place, lastKey, lastAt);
    return at;
  }

  /** Removes and returns up to `limit` deadlines that are no later than `time`, earliest first. */
  takeDue(time: number, limit: number): Deadline[] {
    const due: Deadline[] = [];
    while (due.length < limit && this.next <= time) {
      const [key] = this.keys;
      due.push({ key, at: this.delete(key)! });
    }
    return due;
  }

  /** Takes far deadlines again. */
  reopen(): void {
    this.horizon = Infinity;
  }

  /** Makes room for a tenth at once, since sorting is dear. */
  private dropFarthest(): void {
    const room = 0.9 * this.capacityBytes();
    const kept = Math.floor((this.size * room) / this.bytes);
    const horizon = (this.horizon = Float64Array.from(this.times).sort()[kept]);
    const beyond = this.keys.filter((_, place) => this.times[place] > horizon);
    const ties = this.keys.filter((_, place) => this.times[place] === horizon);
    for (const key of beyond) this.delete(key);
    while (this.size > kept) this.delete(ties.pop()!);
    // The keys that are left may be longer than those that have gone.
    if (this.bytes > this.capacityBytes()) this.dropFarthest();
  }

  /** Puts the deadline where it belongs, starting from a place that is free for it. */
  private sift(place: number, key: Bytes, at: number): void {
    const { keys, times, size } = this;
    for (let parent; place > 0 && times[(parent = (place - 1) >> 1)] > at; place = parent) {
      this.put(place, keys[parent], times[parent]);
    }
    for (let child = 2 * place + 1; child < size; child = 2 * place + 1) {
      if (child + 1 < size && times[child + 1] < times[child]) child++;
      if (times[child] >= at) break;
      this.put(place, keys[child], times[child]);
      place = child;
    }
    this.put(place, key, at);
  }

  private put(place: number, key: Bytes, at: number): void {
    this.keys[place] = key;
    this.times[place] = at;
    this.places.set(key, place);
  }
}
