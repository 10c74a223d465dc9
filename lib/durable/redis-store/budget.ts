import { toArgument } from '../../core/bytes.js';
import { inFreshContext } from '../../core/context.js';
import type { SetProblems } from '../../core/status.js';
import { timings } from '../../core/timings.js';
import type { Connection } from '../../redis/connection.js';
import type { Primary } from '../../redis/primary.js';
import type { Topology } from '../../redis/topology.js';
import { ledgerFull } from '../group-errors.js';
import type { BucketIndex } from './bucket-index.js';
import { type Buckets, forEachBucket } from './buckets.js';
import type { Keys } from './keys.js';
import type { Registry } from './registry.js';
import { readUsedMemory, type Servers } from './servers.js';

const DEFAULT_SHARE = 0.25;
/** Greater than any size, yet exact in Lua. */
const NO_LIMIT = 9e15;
const TOMBSTONE_BYTES = 120;
const MEMORY_TRUSTED_MS = 100;
/** Other instances fill and drain buckets unseen, so all are read again after this much growth. */
const DRIFT_SHARE = 1 / 8;

/**
 * How far watching may fill a group's room, and the server's memory. Copies of values stop first,
 * then deadlines, then the reading of keys that are about to expire. `set()` may use all the room.
 */
export const LEVELS = {
  copy: { room: 0.5, memory: 0.75 },
  deadline: { room: 0.8, memory: 0.9 },
  near: { room: 0.95, memory: 0.95 },
};

/**
 * Since other groups may have taken the memory up to those levels, watching may go further for a
 * group that holds less than this share of it.
 */
const SMALL_GROUP = { size: 0.02, memory: 0.93 };

export type Level = keyof typeof LEVELS;

interface BudgetContext {
  topology: Topology;
  keys: Keys;
  buckets: Buckets;
  servers: Servers;
  registry: Registry;
  index: BucketIndex;
}

interface Size {
  entries: number;
  tombstones: number;
}

interface Usage {
  total: number;
  byGroup: Map<string, number>;
}

/** How much of each primary the ledger takes, from the sizes that buckets last reported. */
export class Budget {
  /** By group and bucket. Scripts report only the entries' size, and a reading that of the tombstones too. */
  private readonly sizes = new Map<string, Map<number, Size>>();
  private usages = new Map<Primary | undefined, Usage>();
  /** The server's memory in use, and the ledger's size at that moment. */
  private readonly memories = new WeakMap<Primary, { used: number; ledger: number; at: number }>();
  /** Per primary, what this process has added since all sizes were read. */
  private added = new WeakMap<Primary, number>();
  private reading: Promise<unknown> | undefined;
  private readAt = -Infinity;

  private readonly setProblems: SetProblems;

  constructor(
    private readonly ledger: BudgetContext,
    private readonly fixedLimit: number | undefined,
  ) {
    this.setProblems = ledger.topology.status.source('degraded');
  }

  /** Whether the sizes are recent enough to refuse a write by. */
  get isFresh(): boolean {
    return performance.now() - this.readAt < timings.patience;
  }

  limitOf(primary: Primary | undefined): number {
    const maxmemory = this.ledger.servers.factsOf(primary)?.maxmemory;
    return this.fixedLimit ?? (maxmemory ? Math.floor(maxmemory * DEFAULT_SHARE) : NO_LIMIT);
  }

  /** For `set()`, as a script takes it. */
  allowance(group: string, bucket: number): string {
    return this.format(group, bucket, this.roomLeft(group, this.ledger.topology.owner(bucket), 1));
  }

  /** For watching, as a script takes it. That many scripts on the primary share it. */
  watchAllowance(group: string, bucket: number, level: Level, scripts: number): string {
    const left = this.watchRoom(group, this.ledger.topology.owner(bucket), level);
    return this.format(
      group,
      bucket,
      this.ledger.keys.isSpread ? Math.floor(left / scripts) : left,
    );
  }

  /** The bytes that watching may still add. `margin` below 1 leaves more free. */
  watchRoom(group: string, primary: Primary | undefined, level: Level, margin = 1): number {
    const { room, memory: share } = LEVELS[level];
    const maxmemory = this.ledger.servers.factsOf(primary)?.maxmemory;
    const memory = primary && maxmemory ? this.memories.get(primary) : undefined;
    const left = this.roomLeft(group, primary, room * margin);
    if (!memory) return left;
    const { total, byGroup } = this.usageOf(primary);
    const used = memory.used + Math.max(total - memory.ledger, 0);
    const bytes = (part: number) => Math.floor(maxmemory! * part * margin);
    const ifSmall = Math.min(
      bytes(SMALL_GROUP.size) - (byGroup.get(group) ?? 0),
      bytes(SMALL_GROUP.memory) - used,
    );
    return Math.min(left, Math.max(bytes(share) - used, ifSmall));
  }

  /** Makes sure that the server's memory in use is known, if it has a limit. */
  async measure(primary: Primary): Promise<void> {
    const { connection } = primary;
    if (!connection) return;
    if (!this.ledger.servers.knows(primary, connection))
      await this.ledger.servers.ask(primary, connection);
    const at = performance.now();
    const isKnown = at - (this.memories.get(primary)?.at ?? -Infinity) < MEMORY_TRUSTED_MS;
    if (isKnown || !this.ledger.servers.factsOf(primary)?.maxmemory) return;
    const used = await readUsedMemory(connection);
    this.memories.set(primary, { used, ledger: this.usageOf(primary).total, at });
  }

  /** Reads all sizes again if there is a limit. A primary that is silent is not waited for. */
  async refresh(): Promise<void> {
    const { primaries, life } = this.ledger.topology;
    if (primaries.every((primary) => this.limitOf(primary) === NO_LIMIT)) return;
    this.reading ??= inFreshContext(() => this.readSizes()).finally(() => {
      this.reading = undefined;
      this.added = new WeakMap();
    });
    await life.within(timings.patience, this.reading).finally(() => {
      this.readAt = performance.now();
    });
  }

  record(group: string, bucket: number, entries: number, tombstones?: number): void {
    let sizes = this.sizes.get(group);
    if (!sizes) this.sizes.set(group, (sizes = new Map<number, Size>()));
    const old = sizes.get(bucket);
    const size = { entries, tombstones: tombstones ?? old?.tombstones ?? 0 };
    const growth = bytesOf(size) - (old ? bytesOf(old) : 0);
    if (growth === 0) return;
    if (bytesOf(size) > 0) sizes.set(bucket, size);
    else sizes.delete(bucket);
    const owner = this.ledger.topology.owner(bucket);
    const left = this.roomLeft(group, owner, 1);
    this.add(group, owner, growth);
    if (left <= 0 !== left - growth <= 0) this.reportFull();
    if (!owner || growth < 0 || this.reading) return;
    const added = (this.added.get(owner) ?? 0) + growth;
    this.added.set(owner, added);
    if (added > this.limitOf(owner) * DRIFT_SHARE) this.refresh().catch(() => undefined);
  }

  /** Adds up afresh, since slots change their primary, groups are removed and others make room. */
  async review(isAudited: boolean): Promise<void> {
    this.usages = new Map();
    for (const [group, sizes] of this.sizes) {
      if (!this.ledger.registry.definitions.groups.includes(group)) this.sizes.delete(group);
      else
        for (const [bucket, size] of sizes)
          this.add(group, this.ledger.topology.owner(bucket), bytesOf(size));
    }
    // A Cluster's many buckets are read only when needed. An audit reads their sizes too.
    const isUnknown = this.readAt === -Infinity && !isAudited;
    if (this.reportFull() || isUnknown || !this.ledger.keys.isSpread) await this.refresh();
  }

  /** Gives whether any group has used up its room. */
  private reportFull(): boolean {
    const { topology, registry } = this.ledger;
    const full = topology.primaries.filter((primary) =>
      registry.definitions.groups.some((group) => this.roomLeft(group, primary, 1) <= 0),
    );
    this.setProblems(...full.map((primary) => primary.describe(ledgerFull(this.limitOf(primary)))));
    return full.length > 0;
  }

  private async readSizes(): Promise<void> {
    const { keys, buckets, registry, index } = this.ledger;
    for (const group of registry.definitions.groups) {
      const known = this.sizes.get(group)?.keys() ?? [];
      const holders = new Set([...(await index.list(group, 0)).keys(), ...known]);
      await forEachBucket([...holders], async (bucket) => {
        const read = (to: Connection) =>
          Promise.all([
            to.send('hget', [keys.part(bucket, group, 'records'), toArgument(keys.base(bucket))]),
            // A reminder that has fired is there too, but has a record that is weighed.
            registry.beforeMsOf(group) > 0
              ? 0
              : to.send<number>('zcard', [keys.part(bucket, group, 'fired')]),
          ]);
        const [entries, tombstones] = await buckets.read(bucket, read, 0);
        this.record(group, bucket, Number(entries), tombstones * TOMBSTONE_BYTES);
      });
    }
  }

  /** A group may use what the others leave, but half of each one's equal share is kept for it. */
  private roomLeft(group: string, primary: Primary | undefined, share: number): number {
    const limit = this.limitOf(primary);
    if (limit === NO_LIMIT) return NO_LIMIT;
    const { groups } = this.ledger.registry.definitions;
    const { byGroup } = this.usageOf(primary);
    let room = limit;
    for (const other of groups) {
      if (other !== group) room -= Math.max(byGroup.get(other) ?? 0, limit / groups.length / 2);
    }
    return Math.floor(room * share) - (byGroup.get(group) ?? 0);
  }

  /** A single bucket's size may have changed since, so its script gets the size to stop at. */
  private format(group: string, bucket: number, left: number): string {
    if (this.ledger.keys.isSpread) return `+${Math.max(left, 0)}`;
    return String(Math.min((this.sizes.get(group)?.get(bucket)?.entries ?? 0) + left, NO_LIMIT));
  }

  private add(group: string, primary: Primary | undefined, bytes: number): void {
    const usage = this.usageOf(primary);
    usage.total += bytes;
    usage.byGroup.set(group, (usage.byGroup.get(group) ?? 0) + bytes);
  }

  private usageOf(primary: Primary | undefined): Usage {
    let usage = this.usages.get(primary);
    if (!usage) this.usages.set(primary, (usage = { total: 0, byGroup: new Map() }));
    return usage;
  }
}

function bytesOf({ entries, tombstones }: Size): number {
  return entries + tombstones;
}
