import { asKeyspaceError, hasCode, isTransient, KeyspaceError, show } from '../core/errors.js';
import { ledgerFull } from '../core/group-errors.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Primary } from '../redis/primary.js';
import type { Admin } from './admin.js';
import type { Ledger } from './ledger.js';
import { evictionProblem, readStorageFacts, storageWarnings } from './storage-facts.js';
import { sweep } from './sweep.js';

const ROUND_MS = 5000;
const RETRY_MS = 250;
/** A sweep of a Cluster visits 16,384 buckets. */
const CLUSTER_SWEEP_MS = 600_000;
const MAX_BUCKETS_SAMPLED = 64;

export interface UpkeepEvents {
  /** This app's groups are registered, on a server that is fit for them. Once. */
  ready(): void;
  /** The ledger was lost after that time, on the app's clock. */
  flushed(since: number): void;
  round(): void;
}

/** The periodic look at the ledger: registration, the servers' fitness, size, neglected groups. */
export class Upkeep {
  isReady = false;
  unattended: string[] = [];
  private failure: KeyspaceError | undefined;
  private readonly evictionProblems = new WeakMap<Primary, KeyspaceError | undefined>();
  private epoch: { id: string | undefined; seenAt: number } | undefined;
  private lastJoined: string[] = [];
  private sweptAt = -Infinity;
  private isRunning = false;
  private isSweeping = false;
  private pause: Lifetime | undefined;
  private isHurried = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly admin: Admin,
    private readonly life: Lifetime,
    private readonly events: UpkeepEvents,
  ) {}

  problems(): KeyspaceError[] {
    const { budget, topology, problem } = this.ledger;
    const full = budget.full.map((primary) =>
      primary.describe(ledgerFull(budget.limitOf(primary))),
    );
    const unattended = this.unattended.map(
      (group) =>
        new KeyspaceError('NO_GROUP', `The group ${show(group)} has due work and no worker`),
    );
    const eviction = topology.primaries.map((primary) => this.evictionProblems.get(primary));
    return [this.failure, problem, ...eviction, ...full, ...unattended].filter((p) => !!p);
  }

  /** Something may have been lost or changed: look again now, and at every bucket. */
  hurry(): void {
    this.sweptAt = -Infinity;
    this.isHurried = true;
    this.pause?.end();
  }

  /** Throws if a primary could evict the ledger. Asks only those that it has not asked before. */
  async checkPrimaries(): Promise<void> {
    const { primaries } = this.ledger.topology;
    for (const primary of primaries) {
      if (!this.evictionProblems.has(primary)) await this.inspect(primary);
      const problem = this.evictionProblems.get(primary);
      if (problem) throw problem;
    }
  }

  /** A second call does nothing. */
  async run(): Promise<void> {
    if (this.isRunning) return;
    this.isRunning = true;
    const { registry, reporter } = this.ledger;
    while (!this.life.ended) {
      let wait = ROUND_MS;
      this.isHurried = false;
      try {
        await this.round();
        this.failure = undefined;
      } catch (error) {
        // An app that uses no durable group need not be allowed to see the ledger.
        const isUser = registry.own.length > 0 || registry.versions.size > 0;
        if (!isUser && hasCode(error, 'REFUSED')) return;
        if (isUser) this.failure = asKeyspaceError(error);
        if (isUser && isTransient(error)) wait = RETRY_MS;
      }
      reporter.changed();
      this.pause = this.life.child();
      if (!this.isHurried) await this.pause.pause(wait);
      this.pause.end();
    }
  }

  private async round(): Promise<void> {
    const { registry, topology, budget } = this.ledger;
    const hasOwn = registry.own.length > 0;
    if (!hasOwn) await registry.read(0);
    if (!hasOwn && registry.versions.size === 0) return void (this.unattended = []);

    const inspections = topology.primaries.map((primary) => this.inspect(primary));
    await this.life.within(ROUND_MS / 5, Promise.allSettled(inspections));
    if (hasOwn && !this.isReady) await this.checkPrimaries();
    if (this.life.ended) return;
    if (hasOwn && registry.isWorker) await this.announce();
    else if (hasOwn) await registry.read(0).then(() => registry.register(0));
    if (hasOwn && !this.isReady) await registry.propagated();
    if (!this.isReady) this.events.ready();
    this.isReady = true;

    budget.recount();
    this.sweepIfDue();
    this.events.round();
    this.unattended = await this.findUnattended();
  }

  private async inspect(primary: Primary): Promise<void> {
    if (!primary.connection) return;
    const facts = await readStorageFacts(primary.connection);
    const problem = evictionProblem(facts);
    this.evictionProblems.set(primary, problem && primary.describe(problem));
    this.ledger.budget.setMaxmemory(primary, facts.maxmemory);
    if (this.ledger.registry.own.length === 0) return;
    for (const warning of storageWarnings(facts)) this.ledger.reporter.warnOnce(warning);
  }

  private async announce(): Promise<void> {
    const { registry } = this.ledger;
    const seenAt = Date.now();
    await registry.announce(0);
    const joined = registry.takeJoined();
    if (this.epoch && this.epoch.id !== registry.epoch) this.events.flushed(this.epoch.seenAt);
    this.epoch = { id: registry.epoch, seenAt };
    // Twice, since another instance may be setting a key aside at this very moment.
    for (const group of new Set([...joined, ...this.lastJoined])) {
      if (registry.versions.get(group)?.length === 1) continue;
      this.admin.replayUnmatched(group).catch(this.ledger.failed);
    }
    this.lastJoined = joined;
  }

  private sweepIfDue(): void {
    const { registry, topology, budget } = this.ledger;
    const groups = registry.isWorker ? registry.own.map(({ group }) => group) : [];
    if (this.isSweeping || (groups.length === 0 && !budget.isLimited)) return;
    const interval = topology.isCluster && budget.full.length === 0 ? CLUSTER_SWEEP_MS : 0;
    if (performance.now() - this.sweptAt < interval) return;
    this.isSweeping = true;
    this.sweptAt = performance.now();
    void sweep(this.ledger, groups).then((isComplete) => {
      this.isSweeping = false;
      if (!isComplete) this.sweptAt = -Infinity;
      else if (this.sweptAt === -Infinity && !this.life.ended) this.sweepIfDue();
      this.ledger.reporter.changed();
    });
  }

  private async findUnattended(): Promise<string[]> {
    const { registry, schedule } = this.ledger;
    const unattended = [];
    for (const group of registry.versions.keys()) {
      if (registry.isAttended(group)) continue;
      const buckets = await schedule.buckets(group, 0, Math.floor(registry.now()));
      // The latest, because the earliest may hold nothing but tombstones.
      const { due } = await this.admin.count(group, buckets.slice(-MAX_BUCKETS_SAMPLED), 0);
      if (due > 0) unattended.push(group);
    }
    return unattended.sort();
  }
}
