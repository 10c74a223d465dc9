import { type Bytes, toBytes } from '../../core/bytes.js';
import { HOLD_MS } from '../store.js';
import type { Buckets } from './buckets.js';
import type { Keys } from './keys.js';
import { OFFER } from './scripts.js';

// Times here are scores of `due`: a group's run ahead of the clock by its `beforeMs`.

/** A worker's look for due work. */
export interface Visit {
  group: string;
  beforeMs: number;
  limit: number;
  /** The part of the index that is visited next has work at that time. */
  expect(time: number): void;
  /** Whether the members that were found may be claimed. */
  mayClaim(): Promise<boolean>;
  /** Gives the bucket's next time, or NaN if it has failed. Without members it only tidies. */
  claim(bucket: number, members: Bytes[]): Promise<number>;
}

/** Tells this process's worker that a part of the index has work by that time. */
export type Noted = (group: string, home: number, time: number) => void;

/** Knows which of a group's buckets have work, and when. An empty bucket's time is infinite. */
export interface BucketIndex {
  /** The round trips that it takes to claim. */
  readonly steps: number;
  /** The buckets that hold a part of the index. */
  homes(): number[];
  /**
   * The bucket may have work by that time. Resolves with its part's home once Redis knows, or with
   * nothing if that takes too long. It keeps trying then.
   */
  note(group: string, bucket: number, time: number): Promise<number | undefined>;
  visit(home: number, visit: Visit): Promise<void>;
  /** The buckets that may hold something, each with a time before which it has nothing due. */
  list(group: string, timeoutMs?: number): Promise<Map<number, number>>;
}

export function timeOf(reply: number): number {
  return reply < 0 ? Infinity : reply;
}

/** Without Cluster there is one bucket, and it knows its own next time. */
export class SingleBucket implements BucketIndex {
  readonly steps = 2;
  private readonly home = Promise.resolve(0);

  constructor(
    private readonly keys: Keys,
    private readonly buckets: Buckets,
    private readonly noted: Noted,
  ) {}

  homes(): number[] {
    return [0];
  }

  note(group: string, _bucket: number, time: number): Promise<number> {
    this.noted(group, 0, time);
    return this.home;
  }

  async visit(_home: number, visit: Visit): Promise<void> {
    const keys = this.keys.declared(0, [visit.group]);
    const args = [visit.beforeMs, visit.limit, HOLD_MS];
    const [next, isUntidy, members] = await this.buckets.run(0, OFFER, keys, args);
    if (!isUntidy) visit.expect(timeOf(next));
    if ((members.length === 0 && !isUntidy) || !(await visit.mayClaim())) return;
    visit.expect(await visit.claim(0, members.map(toBytes)));
  }

  async list(): Promise<Map<number, number>> {
    return new Map([[0, 0]]);
  }
}
