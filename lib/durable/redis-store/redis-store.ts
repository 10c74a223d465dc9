import { setTimeout } from 'node:timers/promises';
import { type Bytes, toText } from '../../core/bytes.js';
import type {
  DurableHandler,
  EntryQuery,
  GroupStats,
  KeyWrite,
  OnProgress,
} from '../../core/durable.js';
import { about, show } from '../../core/errors.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Namespace } from '../../core/namespace.js';
import type { Topology } from '../../redis/topology.js';
import { noGroupMatches, noGroups } from '../group-errors.js';
import type { Consumer, Selection, SteerAction, Store, WorkQueue } from '../store.js';
import { Audit } from './audit.js';
import { singleBucket, type WakeAt } from './bucket-index.js';
import { runScript } from './bucket-scripts.js';
import { Buckets, type BucketSettings, type Send } from './buckets.js';
import { Budget } from './budget.js';
import { readLargeHash } from './hashes.js';
import { Keys } from './keys.js';
import type { Ledger } from './ledger.js';
import { listEntries } from './listing.js';
import { layOut } from './migration/layout.js';
import { Migration } from './migration/migration.js';
import { RedisQueue } from './queue.js';
import { decodeValue } from './records.js';
import { Registration, type RegistrationSettings } from './registration.js';
import { PAUSE_MS, Registry } from './registry.js';
import { READ } from './scripts.js';
import { Servers } from './servers.js';
import { SlotIndex } from './slot-index.js';
import { countEntries } from './stats.js';
import { removeGroup, scoresOf, steer } from './steering.js';
import { Writer } from './writer.js';

export interface RedisStoreSettings extends BucketSettings, RegistrationSettings {
  ledgerBudgetBytes?: number;
  watcherOf: Ledger['watcherOf'];
}

/** The ledger in Redis. docs/internals/ledger.md describes what it stores, and which file takes which step. */
export class RedisStore implements Store {
  readonly registration: Registration;
  readonly audit: Audit;
  readonly migration: Migration;
  readonly ledger: Ledger;
  private readonly writer: Writer;
  private readonly queues = new Map<string, RedisQueue>();

  constructor(
    topology: Topology,
    namespace: Namespace,
    private readonly settings: RedisStoreSettings,
  ) {
    const { status } = topology;
    const keys = new Keys(namespace, topology.isCluster);
    const servers = new Servers();
    const buckets = new Buckets(topology, keys, servers, settings);
    const registry = new Registry(topology, keys, buckets);
    const failed = (error: unknown) => this.registration.noteFailure(error);
    const shared = {
      topology,
      status,
      keys,
      servers,
      buckets,
      registry,
      failed,
      timeoutMs: settings.writeTimeoutMs,
    };
    const wakeAt: WakeAt = (group, home, time) => this.queues.get(group)?.wakeAt(home, time);
    const index = topology.isCluster
      ? new SlotIndex(shared, wakeAt, () => this.audit.request())
      : singleBucket(wakeAt);
    this.ledger = {
      ...shared,
      index,
      watcherOf: settings.watcherOf,
      budget: new Budget({ ...shared, index }, settings.ledgerBudgetBytes),
      bring: (...what) => (this.migration.isUnderWay ? this.migration.bring(...what) : undefined),
      breached: (groups, bucket) => {
        status.warnOnce(
          `The ledger of durable groups was damaged, as by a lost write or a deleted key, and is being mended. ` +
            `Entries of ${show(groups)} may come again, or without their value`,
        );
        this.audit.request(bucket);
      },
    };
    this.audit = new Audit(this.ledger);
    this.migration = new Migration(this.ledger, () => this.audit.request());
    this.registration = new Registration(this.ledger, this.migration, settings);
    this.writer = new Writer(this.ledger, this.registration);
  }

  write(write: KeyWrite): Promise<number | undefined> {
    return this.writer.write(write);
  }

  /** Resolves when all writes so far have their answer. */
  flushed(): Promise<void> {
    return this.writer.flushed();
  }

  async read(key: Bytes) {
    const { ledger, registration } = this;
    const { keys, buckets, registry } = ledger;
    const groupsOfKey = () => registry.definitions.targetsOf(key).map(({ group }) => group);
    if (registry.isKnown && !registry.isFresh) await registry.renew();
    if (!registration.isPrepared || groupsOfKey().length === 0)
      await registration.prepare(ledger.timeoutMs);
    const [bucket, groups] = [keys.bucketOf(key), groupsOfKey()];
    if (groups.length === 0 || keys.isKeyedById(keys.namespace.toServer(key))) {
      throw noGroupMatches(key, registry.definitions.patterns());
    }
    const send: Send = (_, run) =>
      buckets.read(bucket, (to) => buckets.asUse([{ bucket }], () => run(to)));
    try {
      await ledger.bring(groups, bucket, [key]);
      const args = groups.map((group) => Number(registry.definitions.settingsOf(group).watch));
      const call = { bucket, groups, keys: [keys.user(key)], args, send };
      const [deadline, body, bytes] = await runScript(ledger, READ, call);
      if (deadline === undefined) return undefined;
      if (!body) return { deadline, value: (await readLargeHash(ledger, key)).value };
      return {
        deadline,
        value: body.length > 0 && bytes ? decodeValue(body[0], bytes) : undefined,
      };
    } catch (error) {
      throw about(`ExpiringKeys.get(${show(toText(key))}) failed`, error);
    }
  }

  queueOf(handler: DurableHandler, consumer: Consumer, intake: Lifetime): WorkQueue {
    const queue = new RedisQueue(this.ledger, handler, consumer, intake);
    this.queues.set(handler.group, queue);
    return queue;
  }

  async groups(): Promise<string[]> {
    const { ledger, registration, migration } = this;
    await ledger.registry.read();
    if (migration.isUnderWay && this.settings.mayMigrate)
      await registration.prepare(ledger.timeoutMs);
    if (ledger.registry.isOutdated) await migration.ended(0);
    await registration.checkLayout();
    return [...ledger.registry.definitions.groups];
  }

  async stats(group: string): Promise<GroupStats> {
    const ledger = await this.whole();
    return countEntries(ledger, group, [...(await ledger.index.list(group)).keys()]);
  }

  async list(group: string, query: EntryQuery) {
    return listEntries(await this.whole(), group, query);
  }

  async steer(group: string, action: SteerAction, selection: Selection): Promise<number> {
    return steer(await this.whole(), group, action, { ...selection, ...scoresOf(selection) });
  }

  async setPaused(group: string, isPaused: boolean): Promise<void> {
    const { registry, index } = this.ledger;
    await registry.setPaused(group, isPaused);
    if (isPaused) await setTimeout(PAUSE_MS);
    else for (const home of index.homes()) this.queues.get(group)?.wakeAt(home, -Infinity);
  }

  async remove(group: string): Promise<boolean> {
    await this.groups();
    return removeGroup(await this.whole(), group);
  }

  /** Lays out a ledger that was copied from the other kind of server. Gives how many entries it has moved. */
  async layOut(progress: OnProgress): Promise<number> {
    await this.ledger.registry.read();
    if (this.ledger.registry.definitions.groups.length === 0) throw noGroups();
    return layOut(await this.whole(), progress);
  }

  /** Half a ledger would give wrong counts and pages. */
  private async whole(): Promise<Ledger> {
    await this.migration.ended(this.ledger.timeoutMs);
    return this.ledger;
  }
}
