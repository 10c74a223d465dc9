import { setTimeout } from 'node:timers/promises';
import { type Bytes, toText } from '../../core/bytes.js';
import type { DurableHandler, EntryQuery, GroupStats, KeyWrite } from '../../core/durable.js';
import {
  about,
  asKeyspaceError,
  isTransient,
  type KeyspaceError,
  show,
} from '../../core/errors.js';
import { ledgerFull, noGroupMatches } from '../../core/group-errors.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Namespace } from '../../core/namespace.js';
import type { SetProblems, Status } from '../../core/status.js';
import type { Topology } from '../../redis/topology.js';
import { type Consumer, HOLD_MS, type Selection, type Store, type WorkQueue } from '../store.js';
import type { WatchStore } from '../watch/watch-store.js';
import { type Noted, SingleBucket } from './bucket-index.js';
import { Buckets, type BucketSettings } from './buckets.js';
import { Budget } from './budget.js';
import type { ClaimWatch } from './claims.js';
import { Following } from './following.js';
import { readLargeHash } from './hashes.js';
import { Keys } from './keys.js';
import type { Ledger } from './ledger.js';
import { listEntries } from './listing.js';
import { Migration } from './migration/migration.js';
import { PAUSE_TRUSTED_MS, RedisQueue } from './queue.js';
import { decodeValue } from './records.js';
import { Registry } from './registry.js';
import { READ } from './scripts.js';
import { Servers } from './servers.js';
import { SlotIndex } from './slot-index.js';
import { countEntries } from './stats.js';
import { removeGroup, scoresOf, steer } from './steering.js';
import { readSizes } from './sweep.js';
import { Upkeep } from './upkeep.js';
import { Writer, type WriteWatch } from './writer.js';

const FAILURE_SHOWN_MS = 10_000;

export interface RedisStoreSettings extends BucketSettings {
  budgetBytes: number | undefined;
  /** The app's durable handlers. Asked for early if the app writes a key while it boots. */
  handlers(): readonly DurableHandler[];
  /** Whether this process works for its groups. */
  isWorker: boolean;
  /** If not, a ledger of the old format is refused. */
  mayMigrate: boolean;
  watchOf(group: string): (ClaimWatch & WriteWatch) | undefined;
}

/** The ledger in Redis. docs/ledger.md describes what it stores, and which file takes which step. */
export class RedisStore implements Store {
  readonly upkeep: Upkeep;
  private readonly ledger: Ledger;
  private readonly writer: Writer;
  private readonly queues = new Map<string, RedisQueue>();
  private readonly setProblems: SetProblems;
  private failure: { error: KeyspaceError; at: number } | undefined;

  constructor(
    topology: Topology,
    namespace: Namespace,
    status: Status,
    private readonly settings: RedisStoreSettings,
  ) {
    const { writeTimeoutMs: timeoutMs, budgetBytes } = settings;
    const keys = new Keys(namespace, topology.isCluster);
    this.setProblems = status.source('degraded');
    const servers = new Servers();
    const buckets = new Buckets(topology, servers, status, settings);
    const registry = new Registry(topology, keys, buckets);
    const changed = () => this.reportProblems();
    const failed = (error: unknown) => this.failed(error);
    const read = () => readSizes(this.ledger);
    const budget = new Budget(topology, keys, servers, registry, budgetBytes, changed, read);
    const lost = () => this.upkeep.sweepSoon();
    const shared = { topology, keys, buckets, registry, timeoutMs, failed };
    const noted: Noted = (group, home, time) => this.queues.get(group)?.expect(home, time);
    const index = topology.isCluster
      ? new SlotIndex({ ...shared, lost, noted })
      : new SingleBucket(keys, buckets, noted);
    const parts = { ...shared, status, servers, budget, index };
    this.ledger = { ...parts, migration: new Migration(parts) };
    this.upkeep = new Upkeep(this.ledger, settings);
    this.writer = new Writer(this.ledger, {
      isPrepared: () => this.upkeep.isPrepared(),
      prepare: (ms) => this.upkeep.prepareWrites(ms),
      watchOf: (group) => settings.watchOf(group),
    });
  }

  /** Shows what is wrong with the servers or the ledger just now. */
  reportProblems(): void {
    const { topology, servers, budget } = this.ledger;
    const { failure } = this;
    const isRecent = failure && performance.now() - failure.at < FAILURE_SHOWN_MS;
    this.setProblems(
      isRecent ? failure.error : undefined,
      ...topology.primaries.map((primary) => servers.problemOf(primary)),
      ...budget.full.map((primary) => primary.describe(ledgerFull(budget.limitOf(primary)))),
    );
  }

  /** Shows a failure of background work for a while. A lost link is reported elsewhere. */
  failed(error: unknown): void {
    if (isTransient(error)) return;
    this.failure = { error: asKeyspaceError(error), at: performance.now() };
    this.reportProblems();
  }

  write(write: KeyWrite): Promise<number | undefined> {
    return this.writer.write(write);
  }

  /** Resolves when all writes so far have their answer. */
  flushed(): Promise<void> {
    return this.writer.flushed();
  }

  async read(key: Bytes) {
    const { keys, buckets, registry, migration } = this.ledger;
    const isMatched = () => registry.definitions.targetsOf(key).length > 0;
    if (registry.isKnown && !registry.isFresh) await registry.renew();
    if (!registry.isKnown || !isMatched()) await this.upkeep.prepareWrites(this.ledger.timeoutMs);
    if (!isMatched() || keys.isAside(keys.namespace.toServer(key))) {
      throw noGroupMatches(toText(key), registry.definitions.patterns);
    }
    const bucket = keys.bucketOf(key);
    const groups = registry.definitions.targetsOf(key).map(({ group }) => group);
    const declared = [...keys.declared(bucket, groups), keys.user(key)];
    try {
      if (migration.isUnderWay) await migration.bring(groups, bucket, [key]);
      const [deadline, body, bytes] = await buckets.read(bucket, (to) =>
        buckets.asUse([{ bucket }], () => READ.run(to, declared, [])),
      );
      if (deadline === undefined) return undefined;
      if (!body) return { deadline, value: (await readLargeHash(this.ledger, key)).value };
      return { deadline, value: body.length > 0 ? decodeValue(body[0], bytes!) : undefined };
    } catch (error) {
      throw about(`ExpiringKeys.get(${show(toText(key))}) failed`, error);
    }
  }

  queueOf(handler: DurableHandler, consumer: Consumer, intake: Lifetime): WorkQueue {
    const watch = this.settings.watchOf(handler.group);
    const queue = new RedisQueue(this.ledger, handler, consumer, watch, intake);
    this.queues.set(handler.group, queue);
    return queue;
  }

  watchStoreOf(handler: DurableHandler): WatchStore {
    return new Following(this.ledger, handler);
  }

  async groups(): Promise<string[]> {
    await this.open();
    return [...this.ledger.registry.definitions.groups];
  }

  async stats(group: string): Promise<GroupStats> {
    await this.whole();
    return countEntries(this.ledger, group, [...(await this.ledger.index.list(group)).keys()]);
  }

  async list(group: string, query: EntryQuery) {
    await this.whole();
    return listEntries(this.ledger, group, query);
  }

  async run(group: string, selection: Selection): Promise<number> {
    await this.whole();
    return steer(this.ledger, group, 'run', { ...selection, ...scoresOf(selection) });
  }

  async discard(group: string, selection: Selection): Promise<number> {
    await this.whole();
    return steer(this.ledger, group, 'discard', { ...selection, ...scoresOf(selection) });
  }

  async setPaused(group: string, isPaused: boolean): Promise<void> {
    const { registry, index } = this.ledger;
    await registry.setPaused(group, isPaused);
    if (!isPaused)
      for (const home of index.homes()) this.queues.get(group)?.expect(home, -Infinity);
    // Workers go by their last look for a moment, and what they have claimed ahead may yet start.
    else await setTimeout(PAUSE_TRUSTED_MS + 2 * HOLD_MS);
  }

  async remove(group: string): Promise<boolean> {
    await this.open();
    await this.whole();
    return removeGroup(this.ledger, group);
  }

  /** Reads the registry, and sees to it that a ledger of the old format gets migrated. */
  private async open(): Promise<void> {
    const { registry, migration, timeoutMs } = this.ledger;
    await registry.read();
    if (migration.isUnderWay && this.settings.mayMigrate) await this.upkeep.migrate(timeoutMs);
    if (registry.isOutdated) throw migration.unfinished();
  }

  /** Half a ledger would give wrong counts and pages. */
  private whole(): Promise<void> {
    const { migration, timeoutMs } = this.ledger;
    return migration.ended(this.settings.mayMigrate ? timeoutMs : 0);
  }
}
