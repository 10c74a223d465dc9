import type { Bytes } from '../../core/bytes.js';
import type { Primary } from '../../redis/primary.js';

/** This close to its time, a key is read even where room is short. */
export const NEAR_MS = 1000;

/** A key to look at again. */
export interface Reading {
  key: Bytes;
  /** If an `expired` was heard: a time of the server's before which it cannot have happened. */
  since: number | undefined;
  /** If not, an entry that exists keeps its copy of the value. */
  readsValue: boolean;
}

/** A key that is not as its entry says, for a reason that only events can tell. */
export interface Conflict {
  isAlive: boolean;
  entry: { fate: 'alive' | 'evicted' | 'expired' | 'doubt'; isPast: boolean } | undefined;
  /** Whether the `expired` that was heard is not known to have been delivered. */
  isUnaccounted: boolean;
  /** Where the key was read. */
  primary: Primary;
}

export type Finding =
  | {
      result: 'followed' | 'no-room-for-value' | 'no-room' | 'large-hash';
      /** Absent if the key is missing, or has none. */
      deadline: number | undefined;
      /** What reading the value cost the server, as bytes; 0 if it was not read. */
      work: number;
    }
  | { result: 'conflict'; conflict: Conflict }
  | { result: 'failed'; error: unknown };

export interface Ruling {
  key: Bytes;
  conflict: Conflict;
  /** What becomes of the entry, unless it has changed since the conflict was found. */
  entry: 'keep' | 'cancel' | 'evicted' | 'doubt' | 'expired' | 'extended';
  /** Set to deliver an expiry that no entry stands for: its `Reading.since`. */
  unrecordedSince: number | undefined;
}

/** What tells whether a server has evicted keys between two moments. */
export interface EvictionFacts {
  maxmemory?: number;
  policy?: string;
  runId?: string;
  evictedKeys?: number;
  /** Counts that fall only when the statistics are reset. */
  counts?: Record<string, number>;
  /** Changes when the statistics are reset, and when keys arrive from another node. */
  statsMark: string;
}

/** The operations on the ledger with which one group follows other clients' keys. */
export interface WatchStore {
  /** Brings entries into line with their keys. Gives a finding for each, and never rejects. */
  follow(primary: Primary, readings: Reading[]): Promise<Finding[]>;
  /** As `follow`, for a key whose finding was `large-hash`. */
  followLargeHash(key: Bytes): Promise<Finding>;
  /** Gives how many expiries without an entry had to be given up. */
  rule(rulings: Ruling[]): Promise<number>;
  /** Walks the entries with such deadlines, nearest first. Each step gives keys that may be missing. */
  findMissing(primary: Primary, min: number, max: number): AsyncGenerator<Bytes[]>;
  hasRoom(primary: Primary, what: 'copy' | 'deadline'): Promise<boolean>;
  readFacts(primary: Primary): Promise<EvictionFacts>;
  /** The facts at a moment up to which the group had heard, and recorded, everything. */
  readCheckpoint(primary: Primary): Promise<EvictionFacts | undefined>;
  saveCheckpoint(primary: Primary, facts: EvictionFacts): Promise<void>;
}
