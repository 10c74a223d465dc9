import type { Bytes } from '../../core/bytes.js';
import type { Status } from '../../core/status.js';
import type { Topology } from '../../redis/topology.js';
import type { BucketIndex } from './bucket-index.js';
import type { Buckets } from './buckets.js';
import type { Budget } from './budget.js';
import type { Keys } from './keys.js';
import type { StoredWork } from './records.js';
import type { Registry } from './registry.js';
import type { Servers } from './servers.js';

/** What a claim needs from the watching of its group. watch/watcher.ts describes each. */
export interface ClaimWatcher {
  readonly backlog: { holdForClaim(keys: Bytes[]): () => void };
  readyToClaim(): Promise<void>;
  recheck(key: Bytes): void;
  judge(claimed: StoredWork[]): Promise<StoredWork[]>;
}

/** What the parts of the Redis store share. Nothing outside this folder sees it. */
export interface Ledger {
  readonly topology: Topology;
  readonly status: Status;
  readonly keys: Keys;
  readonly buckets: Buckets;
  readonly servers: Servers;
  readonly registry: Registry;
  readonly budget: Budget;
  readonly index: BucketIndex;
  /** For how long a call of the app waits for Redis. */
  readonly timeoutMs: number;
  /** Moves the keys' entries out of format 1, while that is under way. It must precede any look for them. */
  bring(groups: readonly string[], bucket: number, keys: Bytes[]): Promise<void> | undefined;
  /** This process's watcher of the group, on the primary that has the bucket. */
  watcherOf(group: string, bucket: number): ClaimWatcher | undefined;
  /** For background work, which has no caller to tell. */
  failed(error: unknown): void;
  /** A script has found that the bucket breaks the ledger's invariants. */
  breached(groups: readonly string[], bucket: number): void;
}
