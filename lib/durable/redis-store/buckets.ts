import { chunksOf } from '../../core/batcher.js';
import { asUnsent, hasCode, KeyspaceError } from '../../core/errors.js';
import type { Status } from '../../core/status.js';
import { MAX_TIMER_MS } from '../../core/validation.js';
import type { Argument } from '../../redis/command.js';
import type { Connection } from '../../redis/connection.js';
import type { Primary } from '../../redis/primary.js';
import type { Script } from '../../redis/script.js';
import type { Topology } from '../../redis/topology.js';
import { Replication } from './replication.js';
import type { Servers } from './servers.js';

const BUCKETS_AT_ONCE = 512;
/** A call that finds no connection ends by itself within this much more time, and says why. */
export const GRACE_MS = 100;

type TimeoutCode = 'UNAVAILABLE' | 'OUTCOME_UNKNOWN';

export interface BucketSettings {
  db: number;
  waitForReplicas: boolean;
  /** For how long a call of the app waits for Redis. */
  writeTimeoutMs: number;
}

/** Sends scripts and commands to the primary that holds a bucket. */
export class Buckets {
  private readonly replications = new WeakMap<Primary, Replication>();

  constructor(
    private readonly topology: Topology,
    private readonly servers: Servers,
    private readonly status: Status,
    private readonly settings: BucketSettings,
  ) {}

  /** For background work, which does not wait for a connection. */
  run<Reply>(bucket: number, script: Script<Reply>, keys: Argument[], args: Argument[]) {
    return this.topology.run(bucket, 0, (connection) => script.run(connection, keys, args));
  }

  /** For what may run twice, and has a caller who waits. */
  read<Reply>(
    bucket: number,
    commands: (connection: Connection) => Promise<Reply>,
    timeoutMs = this.settings.writeTimeoutMs,
  ): Promise<Reply> {
    const reply = this.topology.runRepeatable(bucket, timeoutMs, commands);
    return timeoutMs === 0 ? reply : this.inTime(reply, timeoutMs, 'UNAVAILABLE');
  }

  /**
   * For what a caller is promised. It resolves once the replicas have it too. Whoever passes
   * `patienceMs`, the wait for a connection, also sees to a reply that does not come.
   */
  write<Reply>(
    bucket: number,
    script: Script<Reply>,
    keys: Argument[],
    args: Argument[],
    patienceMs?: number,
  ): Promise<Reply> {
    const { servers } = this;
    if (patienceMs === undefined) {
      const ms = this.settings.writeTimeoutMs;
      return this.inTime(this.write(bucket, script, keys, args, ms), ms, 'OUTCOME_UNKNOWN');
    }
    const write = (connection: Connection, primary: Primary): Promise<Reply> => {
      const replication = this.settings.waitForReplicas && this.replicationOf(primary);
      return replication && replication.isNeeded(servers.factsOf(primary)!)
        ? replication.run(connection, script, keys, args)
        : script.run(connection, keys, args);
    };
    return this.topology.run(bucket, patienceMs, (connection, primary) =>
      servers.knows(primary, connection)
        ? write(connection, primary)
        : servers.ask(primary, connection).then(() => write(connection, primary), asUnsent),
    );
  }

  /** What `send` sends at once is the app's own use of its keys, which keeps them from eviction. */
  asUse<Result>(targets: { bucket: number }[], send: () => Result): Result {
    const { topology, servers } = this;
    const primaries = topology.primaries.filter(
      (each) =>
        servers.evictsByUse(each) && targets.some(({ bucket }) => topology.owner(bucket) === each),
    );
    for (const primary of primaries) primary.countUses(true);
    const result = send();
    for (const primary of primaries) primary.countUses(false);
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
      replication = new Replication(primary, this.settings.db, this.status);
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

/**
 * Redis refuses a whole script for one key that an ACL forbids, so a batch that is refused is
 * halved until the cause stands alone. Never rejects: `failed` gets the items and their error.
 */
export function runBatch<Item>(
  items: Item[],
  run: (items: Item[]) => Promise<unknown>,
  failed: (items: Item[], error: unknown) => unknown,
): Promise<unknown> {
  return run(items).catch((error: unknown) => {
    if (items.length < 2 || !hasCode(error, 'REFUSED')) return failed(items, error);
    const halves = chunksOf(items, Math.ceil(items.length / 2));
    return Promise.all(halves.map((half) => runBatch(half, run, failed)));
  });
}
