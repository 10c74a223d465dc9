import { type Bytes, toArgument } from '../core/bytes.js';
import { asKeyspaceError, hasCode, isTransient, type KeyspaceError } from '../core/errors.js';
import type { Namespace } from '../core/namespace.js';
import type { Reporter } from '../core/reporter.js';
import type { Argument, Connection } from '../redis/connection.js';
import type { Primary } from '../redis/primary.js';
import type { Topology } from '../redis/topology.js';
import { Budget } from './budget.js';
import { Layout } from './layout.js';
import { createNonce } from './records.js';
import { Registry } from './registry.js';
import { type Schedule, SINGLE_BUCKET, SlotIndex } from './schedule.js';
import type { BucketScript } from './scripts/bucket-script.js';

/** Workers poll more often than this, so they find later work by themselves. */
const SOON_MS = 2000;
const FAILURE_SHOWN_MS = 10_000;
const BUCKETS_AT_ONCE = 128;

export interface LedgerSettings {
  budgetBytes: number | undefined;
  isWorker: boolean;
}

export interface BucketCall {
  bucket: number;
  groups: readonly string[];
  /** As the server names them. */
  keys?: readonly Bytes[];
  args?: Argument[];
  patienceMs?: number;
  /** Whether it only reads, so that a lost reply can be retried. */
  isRepeatable?: boolean;
}

export interface BucketOutcome<Result> extends Pick<BucketCall, 'bucket' | 'groups'> {
  result: Result;
  nonce: string;
  changed: boolean;
  /** Per group, when the bucket next needs a worker, on the clock of the registry's primary. */
  next: number[];
  primary: Primary;
  connection: Connection;
}

/** The one door to what durable groups keep in Redis. */
export class Ledger {
  readonly layout: Layout;
  readonly registry: Registry;
  readonly schedule: Schedule;
  readonly budget: Budget;
  /** Per group, tells its worker in this process of work by a time. */
  readonly wakers = new Map<string, (time: number) => void>();
  private failure: { error: KeyspaceError; at: number } | undefined;

  constructor(
    readonly topology: Topology,
    namespace: Namespace,
    readonly reporter: Reporter,
    settings: LedgerSettings,
    indexLost: () => void,
  ) {
    this.layout = new Layout(namespace, topology.isCluster);
    this.registry = new Registry(topology, this.layout, settings.isWorker);
    this.budget = new Budget(topology, settings.budgetBytes);
    this.schedule = topology.isCluster
      ? new SlotIndex(topology, this.layout, this.failed, indexLost)
      : SINGLE_BUCKET;
  }

  /** The latest refusal of some background work, if it is recent. */
  get problem(): KeyspaceError | undefined {
    const { failure } = this;
    return failure && performance.now() - failure.at < FAILURE_SHOWN_MS ? failure.error : undefined;
  }

  /** For background work, which has no caller to tell. A lost link is reported elsewhere. */
  readonly failed = (error: unknown): void => {
    if (isTransient(error)) return;
    this.failure = { error: asKeyspaceError(error), at: performance.now() };
    this.reporter.changed();
  };

  run<Result>(script: BucketScript<Result>, call: BucketCall): Promise<BucketOutcome<Result>> {
    const { bucket, patienceMs = 0 } = call;
    const commands = (connection: Connection, primary: Primary) =>
      this.runOn(script, call, primary, connection);
    return call.isRepeatable
      ? this.topology.runRepeatable(bucket, patienceMs, commands)
      : this.topology.run(bucket, patienceMs, commands).catch((error: unknown) => {
          // The script may have added work, so a worker has to look.
          const groups = hasCode(error, 'OUTCOME_UNKNOWN') ? call.groups : [];
          for (const group of groups) this.schedule.note(group, bucket, 0);
          throw error;
        });
  }

  /** Runs the script on that very connection, or not at all. */
  async runOn<Result>(
    script: BucketScript<Result>,
    call: BucketCall,
    primary: Primary,
    connection: Connection,
  ): Promise<BucketOutcome<Result>> {
    if (this.registry.refusal) throw this.registry.refusal;
    const { layout } = this;
    const { bucket, groups, keys = [], args = [] } = call;
    const nonce = createNonce(bucket);
    const groupKeys = groups.flatMap((group) => layout.groupKeys(bucket, group));
    const [size, changed, times, result] = await script.run(
      connection,
      [layout.size(bucket), ...groupKeys, ...keys].map(toArgument),
      [toArgument(layout.base(bucket)), nonce, groups.length, ...groups, ...args],
    );
    if (this.budget.record(bucket, size)) this.reporter.changed();
    const skew = Math.trunc(this.registry.now() - primary.clock.now());
    const next = times.map((time) => (time < 0 ? Infinity : time + (isFinite(skew) ? skew : 0)));
    // Spreading `call` here would have V8 make new hidden classes on every call.
    return { bucket, groups, result, nonce, changed: changed === 1, next, primary, connection };
  }

  /** Lets the workers know of work that a script has added, or has found to be near. */
  announceWork({ bucket, groups, changed, next }: BucketOutcome<unknown>): void {
    const soon = this.registry.now() + SOON_MS;
    groups.forEach((group, index) => {
      if (changed || next[index] < soon) this.schedule.note(group, bucket, next[index]);
      const wake = next[index] < soon && this.wakers.get(group);
      if (wake) void this.schedule.isSaved(SOON_MS).then(() => wake(next[index]));
    });
  }
}

/** Visits many buckets, a few at a time, so that other commands get their turn. */
export async function forEachBucket(
  buckets: readonly number[],
  visit: (bucket: number) => Promise<unknown>,
): Promise<void> {
  for (let start = 0; start < buckets.length; start += BUCKETS_AT_ONCE) {
    await Promise.all(buckets.slice(start, start + BUCKETS_AT_ONCE).map(visit));
  }
}
