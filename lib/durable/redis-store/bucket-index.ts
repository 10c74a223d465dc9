import type { Bytes } from '../../core/bytes.js';

// Times here are scores of `due`: a group's run ahead of the clock by its `beforeMs`.

/** A worker's look for due work. */
export interface Visit {
  group: string;
  beforeMs: number;
  limit: number;
  /** The part of the index that is visited next has work at that time. */
  wakeAt(time: number): void;
  /** Whether the members that were found may be claimed. */
  mayClaim(): Promise<boolean>;
  /** Gives the bucket's next time, or NaN if it has failed. Without members it only tidies. */
  claim(bucket: number, members: Bytes[]): Promise<number>;
  /** The whole visit, where there is only this bucket: it knows its own next time. */
  claimOffered(bucket: number): Promise<void>;
}

/** Tells this process's worker that a part of the index has work by that time. */
export type WakeAt = (group: string, home: number, time: number) => void;

/** Knows which of a group's buckets have work, and when. An empty bucket's time is infinite. */
export interface BucketIndex {
  /** The buckets that hold a part of the index. */
  homes(): number[];
  /** Gives each primary its part. */
  prepare(): Promise<void>;
  /**
   * The bucket may have work by that time. Rejects if Redis has not learnt so within
   * `writeTimeoutMs`, and keeps trying then. A caller need not wait for it.
   */
  bringForward(groups: readonly string[], bucket: number, time: number): Promise<unknown>;
  /** Sends what `bringForward` has gathered, and does not wait for the end of the turn. */
  flush(): void;
  visit(home: number, visit: Visit): Promise<void>;
  /** The buckets that may hold something, each with a time before which it has nothing due. */
  list(group: string, timeoutMs?: number): Promise<Map<number, number>>;
}

/** Without Cluster there is one bucket, and nothing to store about it. */
export function singleBucket(wakeAt: WakeAt): BucketIndex {
  return {
    homes: () => [0],
    async prepare() {},
    async bringForward(groups, _bucket, time) {
      for (const group of groups) wakeAt(group, 0, time);
    },
    flush() {},
    visit: (home, visit) => visit.claimOffered(home),
    list: async () => new Map([[0, 0]]),
  };
}

export function timeOf(reply: number): number {
  return reply < 0 ? Infinity : reply;
}
