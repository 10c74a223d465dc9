import type { Bytes } from '../core/bytes.js';
import type {
  DurableHandler,
  EntryQuery,
  EntryState,
  GroupStats,
  KeyStore,
  OnProgress,
} from '../core/durable.js';
import type { ValueBuffer } from '../core/events.js';
import type { Lifetime } from '../core/lifetime.js';

/** For how long work that was offered to one worker, or claimed ahead by it, may wait there. */
export const HOLD_MS = 250;

/** In place of an error, it marks an entry whose handler has so far only thrown `RetryLater`. */
export const POSTPONED = 'Postponed by RetryLater';

/** One expiry or reminder of one group. Times are milliseconds on the store's clock. */
export interface Entry {
  id: string;
  key: Bytes;
  deadline: number;
  /** Calls that have ended, by a failure or with their instance. */
  attempts: number;
  /** The last error; empty if there was none. */
  error: string;
  value: ValueBuffer;
  trace: string;
}

/** An entry as a worker gets it. */
export interface Work extends Entry {
  inDoubt: boolean;
  /** How often its lease has run out since the handler last threw, up to 2. */
  losses: number;
}

export interface ListedWork extends Entry {
  state: EntryState;
  nextAt: number | undefined;
}

/**
 * What becomes of claimed work.
 * - `done`: it is deleted.
 * - `retrying`: it is due again after `delayMs`.
 * - `due`: it is given back, for any worker.
 * - `dead`: it is a dead letter.
 * - `unmatched`: this worker's patterns do not match it. It goes to a worker whose patterns do, or
 *   else is a dead letter until there is one.
 */
export interface Outcome {
  next: 'done' | 'retrying' | 'due' | 'dead' | 'unmatched';
  /** Whether it counts as an attempt. */
  isSpent?: boolean;
  delayMs?: number;
  /** Without it the entry keeps its last error. */
  error?: string;
}

/** The worker, as its queue sees it. */
export interface Consumer {
  /** `isDue` may have become true. */
  wake(): void;
  /** The work is leased to this worker, from a moment of `performance.now()`. */
  claimed(work: Work[], since: number): void;
  /** Its last lease has run out, so it may have caused a crash. Only `reclaim` leases it. */
  lost(work: Work): void;
}

/** One group's due work, for one worker. No method rejects. */
export interface WorkQueue {
  /** Whether a claim may find work that the claims under way will not. */
  readonly isDue: boolean;
  /** About how long a claim takes, in milliseconds. */
  readonly latencyMs: number;
  /** Milliseconds until the work's deadline, on the clock that judges it; below 0 afterwards. */
  timeLeft(work: Work): number;
  /** Whether a call may start at that moment of `performance.now()`: not if the group may be paused. */
  mayStart(now: number): boolean;
  /** Leases up to `limit` due entries, the oldest first. Resolves when the consumer has them. */
  claim(limit: number): Promise<void>;
  /** Leases work that was reported as lost, unless another worker has taken it. */
  reclaim(work: Work): Promise<void>;
  /** Whether the lease is still this worker's, now for longer; `undefined` if nothing is known. */
  renew(work: Work): Promise<boolean | undefined>;
  /** It counts only while the lease is this worker's. */
  settle(work: Work, outcome: Outcome): void;
  /** Resolves when the store has all outcomes so far. */
  flushed(): Promise<void>;
}

export type SteerAction = 'run' | 'discard';

/** Which entries to run now or to discard: one by its id, or all. */
export interface Selection {
  states: readonly EntryState[];
  id?: string;
  /** That entry's key, which spares the search for a due one. */
  key?: Bytes;
  progress?: OnProgress;
}

/** The ledger: what durable groups keep. Redis holds it, or memory in an app's tests. */
export interface Store extends KeyStore {
  /** Opens the queue of a registered group. It claims until `intake` ends. */
  queueOf(handler: DurableHandler, consumer: Consumer, intake: Lifetime): WorkQueue;

  /** The names of the registered groups. */
  groups(): Promise<string[]>;
  stats(group: string): Promise<GroupStats>;
  /** Running entries come first, then waiting ones by their time, then dead ones by their deadline. */
  list(group: string, query: EntryQuery): Promise<{ items: ListedWork[]; cursor?: string }>;
  /** Makes entries due now, a dead letter with fresh attempts, or deletes them. Gives the count. */
  steer(group: string, action: SteerAction, selection: Selection): Promise<number>;
  /** Resolves once no worker starts another call. */
  setPaused(group: string, isPaused: boolean): Promise<void>;
  /** Gives whether there was such a group. Rejects while it has a worker. */
  remove(group: string): Promise<boolean>;
}
