import { chunksOf } from '../../core/batcher.js';
import { asUnsent, KeyspaceError } from '../../core/errors.js';
import { MAX_TIMER_MS } from '../../core/timings.js';
import type { Connection } from '../../redis/connection.js';
import type { Primary } from '../../redis/primary.js';
import type { Topology } from '../../redis/topology.js';
import type { Keys } from './keys.js';
import { Replication } from './replication.js';
import type { Servers } from './servers.js';

const BUCKETS_AT_ONCE = 256;
/** A call that finds no connection ends by itself within this much more time, and says why. */
export const GRACE_MS = 100;

type TimeoutCode = 'UNAVAILABLE' | 'OUTCOME_UNKNOWN';

/** Gets the script to Redis. `run` sends it on a connection, and calls `sent` each time it does. */
export type Send = <Reply>(
  bucket: number,
  run: (connection: Connection, sent?: () => void) => Promise<Reply>,
) => Promise<Reply>;

export interface BucketSettings {
  waitForReplicas: boolean;
  /** For how long a call of the app waits for Redis. */
  writeTimeoutMs: number;
}

/** The three ways to the primary that holds a bucket: for background work, to read, and to write. */
export class Buckets {
  private readonly replications = new WeakMap<Primary, Replication>();

  constructor(
    private readonly topology: Topology,
    private readonly keys: Keys,
    private readonly servers: Servers,
    private readonly settings: BucketSettings,
  ) {}

  /** Does not wait for a connection. */
  readonly background: Send = (bucket, run) =>
    this.topology.run(bucket, 0, (connection) => run(connection));

  /** For what may run twice, and has a caller who waits. */
  readonly read = <Reply>(
    bucket: number,
    commands: (connection: Connection) => Promise<Reply>,
    timeoutMs = this.settings.writeTimeoutMs,
  ): Promise<Reply> => {
    const reply = this.topology.run(bucket, timeoutMs, (to) => commands(to).catch(asUnsent));
    return timeoutMs === 0 ? reply : this.inTime(reply, timeoutMs, 'UNAVAILABLE');
  };

  /** For what a caller is promised. It resolves once the replicas have it too. */
  readonly write: Send = (bucket, run) => {
    const ms = this.settings.writeTimeoutMs;
    return this.inTime(this.writing(ms)(bucket, run), ms, 'OUTCOME_UNKNOWN');
  };

  /** As `write`, for a caller who sees to a reply that does not come. It waits that long for a connection. */
  writing(patienceMs: number): Send {
    const { servers, settings } = this;
    return (bucket, run) =>
      this.topology.run(bucket, patienceMs, (connection, primary) => {
        const write = () =>
          settings.waitForReplicas
            ? this.replicationOf(primary).run(connection, run)
            : run(connection);
        return servers.knows(primary, connection)
          ? write()
          : servers.ask(primary, connection).then(write, asUnsent);
      });
  }

  /** Finds out which replicas have joined or caught up, where this process has written. */
  surveyReplicas(): void {
    for (const primary of this.topology.primaries) void this.replications.get(primary)?.survey();
  }

  /** What `send` sends at once is the app's own use of its keys, which keeps them from eviction. */
  asUse<Result>(targets: { bucket: number }[], send: () => Result): Result {
    const { topology, servers } = this;
    const primaries = topology.primaries.filter(
      (each) =>
        servers.evictsByUse(each) && targets.some(({ bucket }) => topology.owner(bucket) === each),
    );
    for (const primary of primaries) primary.setNoTouch(false);
    const result = send();
    for (const primary of primaries) primary.setNoTouch(true);
    return result;
  }

  private inTime<Reply>(reply: Promise<Reply>, ms: number, code: TimeoutCode): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const fail = () => reject(timedOut(code, this.settings.writeTimeoutMs));
      const timer = setTimeout(fail, Math.min(ms + GRACE_MS, MAX_TIMER_MS));
      void reply.then(resolve, reject).then(() => clearTimeout(timer));
    });
  }

  private replicationOf(primary: Primary): Replication {
    let replication = this.replications.get(primary);
    if (!replication) {
      replication = new Replication(this.topology, primary, this.servers, this.keys.namespace.own);
      this.replications.set(primary, replication);
    }
    return replication;
  }
}

export function timedOut(code: TimeoutCode, ms: number): KeyspaceError {
  return new KeyspaceError(code, `Redis has not answered within writeTimeoutMs (${ms})`);
}

/** Visits many buckets, some at a time, so that other commands get their turn. */
export async function forEachBucket(
  buckets: number[],
  visit: (bucket: number) => Promise<unknown>,
): Promise<void> {
  for (const wave of chunksOf(buckets, BUCKETS_AT_ONCE)) await Promise.all(wave.map(visit));
}
