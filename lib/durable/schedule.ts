import { toArgument } from '../core/bytes.js';
import { Lanes } from '../core/batcher.js';
import type { Topology } from '../redis/topology.js';
import type { Layout } from './layout.js';
import { HOLD_MS } from './scripts/offer.js';
import { POLLING, UPDATE_INDEX } from './scripts/slot-index.js';

const BATCH_SIZE = 256;
const RETRY_MS = 100;

/** Takes up to `limit` due members from a bucket, and returns the bucket's next time. */
export type Visit = (bucket: number, limit: number) => Promise<number>;

/** Knows which of a group's buckets have work, and when. An empty bucket's time is infinite. */
export interface Schedule {
  /** The bucket may have work by that time. */
  note(group: string, bucket: number, time: number): void;
  /** Whether all notes so far reached Redis within the time. */
  isSaved(withinMs: number): Promise<boolean>;
  /** Visits due buckets, for about `limit` members in all, and returns the group's next time. */
  visitDue(group: string, limit: number, visit: Visit): Promise<number>;
  /** The buckets that may hold something, or only those that want a visit before a time. */
  buckets(group: string, patienceMs: number, before?: number): Promise<number[]>;
}

/** Without Cluster there is one bucket, and it knows its own next time. */
export const SINGLE_BUCKET: Schedule = {
  note: () => undefined,
  isSaved: () => Promise.resolve(true),
  visitDue: (_group, limit, visit) => visit(0, limit),
  buckets: () => Promise.resolve([0]),
};

/** On Cluster, a sorted set per group spares the workers from polling 16,384 buckets. */
export class SlotIndex implements Schedule {
  private readonly unsaved = new Map<string, Map<number, number>>();
  private readonly polled = new Set<string>();
  private readonly lanes = new Lanes<string, number>(BATCH_SIZE, (group, buckets) =>
    this.save(group, buckets),
  );

  constructor(
    private readonly topology: Topology,
    private readonly layout: Layout,
    private readonly failed: (error: unknown) => void,
    private readonly lost: () => void,
  ) {}

  note(group: string, bucket: number, time: number): void {
    const times = this.unsaved.get(group) ?? new Map<number, number>();
    this.unsaved.set(group, times);
    if (!times.has(bucket)) this.lanes.push(group, bucket);
    // A bucket that has become empty is visited at once, which takes it off the index.
    times.set(bucket, Math.min(times.get(bucket) ?? Infinity, time === Infinity ? 0 : time));
  }

  async isSaved(withinMs: number): Promise<boolean> {
    const saved = this.lanes.flushed().then(() => !this.topology.life.ended);
    return (await this.topology.life.within(withinMs, saved)) ?? false;
  }

  async visitDue(group: string, limit: number, visit: Visit): Promise<number> {
    const count = Math.min(limit, BATCH_SIZE);
    const [next, mark, due, wasMissing] = await this.update(group, POLLING, count, []);
    // At a worker's first poll the sweep of its boot is under way.
    if (wasMissing && this.polled.has(group)) this.lost();
    this.polled.add(group);
    if (due.length === 0) return next < 0 ? Infinity : next;
    const times: number[] = [];
    const visits = due.map(Number).map(async (bucket) => {
      const time = await visit(bucket, Math.ceil(limit / due.length));
      times.push(bucket, time === Infinity ? -1 : time);
    });
    // A bucket that fails or is slow keeps its mark, comes up again, and holds up no other.
    await this.topology.life.within(HOLD_MS, Promise.all(visits.map((v) => v.catch(this.failed))));
    const [after] = await this.update(group, mark, 0, times);
    return after < 0 ? Infinity : after;
  }

  async buckets(group: string, patienceMs: number, before?: number): Promise<number[]> {
    const args = [toArgument(this.layout.index(group)), '-inf', before ?? '(+inf'];
    const buckets = await this.topology.runRepeatable(
      this.layout.registrySlot,
      patienceMs,
      (connection) => connection.send<string[]>('zrangebyscore', args),
    );
    return buckets.map(Number);
  }

  private async save(group: string, buckets: number[]): Promise<void> {
    const unsaved = this.unsaved.get(group)!;
    const times = buckets.flatMap((bucket) => [bucket, unsaved.get(bucket)!]);
    for (const bucket of buckets) unsaved.delete(bucket);
    while (!this.topology.life.ended) {
      try {
        await this.update(group, 0, 0, times);
        return;
      } catch (error) {
        this.failed(error);
        await this.topology.life.pause(RETRY_MS);
      }
    }
  }

  private update(group: string, mark: number, limit: number, times: number[]) {
    const keys = [toArgument(this.layout.index(group))];
    return this.topology.run(this.layout.registrySlot, 0, (connection) =>
      UPDATE_INDEX.run(connection, keys, [mark, limit, ...times]),
    );
  }
}
