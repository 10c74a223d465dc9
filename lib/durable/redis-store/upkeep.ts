import type { DurableHandler } from '../../core/durable.js';
import { isTransient, type KeyspaceError } from '../../core/errors.js';
import type { Lifetime } from '../../core/lifetime.js';
import { SLOT_COUNT } from '../../redis/slots.js';
import type { Ledger } from './ledger.js';
import { checkPermissions } from './permissions.js';
import { UNMATCHED } from './records.js';
import { storageWarnings } from './servers.js';
import { SlotIndex } from './slot-index.js';
import { hasDueWork } from './stats.js';
import { scoresOf, steer } from './steering.js';
import { repairIndex } from './sweep.js';

const INSPECTION_MS = 1000;
/** A sweep of a Cluster visits 16,384 buckets. */
const CLUSTER_SWEEP_MS = 600_000;

export interface OwnGroups {
  handlers(): readonly DurableHandler[];
  isWorker: boolean;
}

/** The operations that keep the ledger and this app's place in it in order. */
export class Upkeep {
  private own: readonly DurableHandler[] | undefined;
  private isPermitted = false;
  private sweptAt = -Infinity;
  private isSweeping = false;
  private lastJoined: string[] = [];
  /** Per group of reminders, the greatest `beforeMs` that its retries may have been scored with. */
  private readonly leads = new Map<string, number>();

  constructor(
    private readonly ledger: Ledger,
    private readonly settings: OwnGroups,
  ) {}

  /** Set while the ledger is of a later format. */
  get refusal(): KeyspaceError | undefined {
    return this.ledger.registry.refusal;
  }

  /** Changes when the ledger was lost and made anew. */
  get epoch(): string | undefined {
    return this.ledger.registry.epoch;
  }

  /** Whether any app had a group at the last reading. */
  get hasGroups(): boolean {
    return this.ledger.registry.definitions.groups.length > 0;
  }

  /** Whether `prepareWrites` would have nothing to do after the last reading of the registry. */
  isPrepared(): boolean {
    const { registry, migration } = this.ledger;
    this.takeOwn();
    return this.isPermitted && registry.hasOwn && !migration.isUnderWay;
  }

  /** Makes sure that writes go by the present groups, this app's own included. */
  async prepareWrites(timeoutMs: number): Promise<void> {
    const { registry, budget, migration } = this.ledger;
    this.takeOwn();
    await registry.refresh(timeoutMs);
    if (migration.isUnderWay) await this.migrate(timeoutMs);
    if (this.isPermitted && registry.hasOwn) return;
    // A primary that is out of reach just now is no reason to refuse keys of the others.
    await this.checkServers(timeoutMs);
    if (!registry.hasOwn) await registry.announce(timeoutMs);
    await budget.refresh().catch(() => undefined);
  }

  /** Reads the registry, and if any group is there, what the servers say of themselves. */
  async inspect(): Promise<void> {
    const { registry, servers, topology, status } = this.ledger;
    const own = this.takeOwn();
    await registry.read(0);
    if (own.length === 0 && !this.hasGroups) return;
    await this.askServers();
    const facts = topology.primaries.flatMap((primary) => servers.factsOf(primary) ?? []);
    if (own.length > 0) facts.flatMap(storageWarnings).forEach((text) => status.warnOnce(text));
  }

  /** Throws if a primary could evict the ledger, or the ACL lacks a command. */
  async checkServers(timeoutMs: number): Promise<void> {
    const { servers, topology } = this.ledger;
    if (topology.primaries.some((primary) => !servers.factsOf(primary))) await this.askServers();
    for (const primary of topology.primaries) {
      const problem = servers.problemOf(primary);
      if (problem) throw problem;
    }
    if (!this.isPermitted) await checkPermissions(this.ledger, timeoutMs);
    this.isPermitted = true;
  }

  /** The old release is shut out only by an instance that can take its place. */
  async migrate(timeoutMs: number): Promise<void> {
    const { registry, migration } = this.ledger;
    if (registry.isOutdated || !this.isPermitted) await this.checkServers(timeoutMs);
    registry.checkOwn();
    await migration.open(timeoutMs);
  }

  /** Registers this app's groups, and says that their worker is alive if there is one. */
  async announce(): Promise<void> {
    const { ledger } = this;
    const { registry, migration } = ledger;
    if (migration.isUnderWay) await this.migrate(0);
    if (!this.settings.isWorker && registry.hasOwn) return;
    const joined = await registry.announce(0);
    await this.giveHomes();
    // Twice, since another instance may be setting a key aside at this very moment.
    for (const group of new Set([...joined, ...this.lastJoined])) {
      if (registry.definitions.all.filter((each) => each.group === group).length === 1) continue;
      // A pattern that had gone may be back.
      migration
        .ended(Infinity)
        .then(() => steer(ledger, group, 'run', UNMATCHED))
        .catch((error: unknown) => ledger.failed(error));
    }
    this.lastJoined = joined;
    if (this.settings.isWorker) for (const { group } of this.takeOwn()) this.refitRetries(group);
  }

  /** Resolves when every writer is bound to see this app's groups. */
  propagated(): Promise<void> {
    return this.ledger.registry.propagated();
  }

  deregister(): Promise<void> {
    return this.ledger.registry.deregister();
  }

  /** The groups, of any app, that have due work and no worker. */
  async findUnattended(): Promise<string[]> {
    const { registry } = this.ledger;
    const unattended = [];
    for (const group of registry.definitions.groups) {
      if (registry.isAttended(group) || registry.isPaused(group)) continue;
      if (await hasDueWork(this.ledger, group)) unattended.push(group);
    }
    return unattended.sort();
  }

  /** Something may have been lost or changed, so every bucket needs a look. */
  sweepSoon(): void {
    this.sweptAt = -Infinity;
  }

  /** Brings the sizes and a Cluster's index up to date, in the background. */
  sweepIfDue(life: Lifetime): void {
    const { topology, budget } = this.ledger;
    budget.recount();
    const interval = topology.isCluster && budget.full.length === 0 ? CLUSTER_SWEEP_MS : 0;
    if (this.isSweeping || life.ended || performance.now() - this.sweptAt < interval) return;
    this.isSweeping = true;
    this.sweptAt = performance.now();
    this.sweep(life).then(
      () => {
        this.isSweeping = false;
        if (this.sweptAt === -Infinity) this.sweepIfDue(life);
      },
      (error: unknown) => {
        this.isSweeping = false;
        this.sweepSoon();
        this.ledger.failed(error);
      },
    );
  }

  /** A retry's score includes `beforeMs`, so it would be late once that has become shorter. */
  private refitRetries(group: string): void {
    const { ledger, leads } = this;
    const { all } = ledger.registry.definitions;
    const { beforeMs } = ledger.registry.definitions.settingsOf(group);
    const before =
      leads.get(group) ??
      Math.max(...all.map((each) => (each.group === group ? each.beforeMs : 0)));
    leads.set(group, beforeMs);
    if (before <= beforeMs) return;
    steer(ledger, group, 'refit', scoresOf({ states: ['retrying'] })).catch((error: unknown) => {
      leads.delete(group);
      ledger.failed(error);
    });
  }

  private async sweep(life: Lifetime): Promise<void> {
    const { ledger } = this;
    await ledger.budget.refresh();
    const { index } = ledger;
    if (!(index instanceof SlotIndex) || !this.settings.isWorker) return;
    await Promise.all(this.takeOwn().map(({ group }) => repairIndex(ledger, index, group, life)));
  }

  private takeOwn(): readonly DurableHandler[] {
    const own = this.settings.handlers();
    if (own !== this.own) this.ledger.registry.setOwn(own, this.settings.isWorker);
    return (this.own = own);
  }

  private async askServers(): Promise<void> {
    const { topology, servers } = this.ledger;
    const asked = topology.primaries.map(async (primary) => {
      if (!primary.connection) return;
      await servers.ask(primary, primary.connection).catch((error: unknown) => {
        if (!isTransient(error)) throw error;
      });
    });
    await topology.life.within(INSPECTION_MS, Promise.all(asked));
  }

  /** Writers would do it too, but workers learn of a new home only when they next read the registry. */
  private async giveHomes(): Promise<void> {
    const { index, topology } = this.ledger;
    if (!(index instanceof SlotIndex) || !this.ledger.keys.isSpread) return;
    for (let slot = 0, last; slot < SLOT_COUNT; last = topology.owner(slot++)) {
      if (topology.owner(slot) && topology.owner(slot) !== last) await index.homeFor(slot);
    }
  }
}
