import { detach } from '../core/context.js';
import type { DurableHandler } from '../core/durable.js';
import type { QueueStatus } from '../core/keyspace-status.js';
import type { Lifetime } from '../core/lifetime.js';
import type { MemoryBudget } from '../core/memory-budget.js';
import type { Namespace } from '../core/namespace.js';
import type { Status } from '../core/status.js';
import type { Topology } from '../redis/topology.js';
import { Reconciler } from './redis-store/reconciler.js';
import { RedisStore, type RedisStoreSettings } from './redis-store/redis-store.js';
import type { WatcherContext } from './watch/watcher.js';
import { startWorkers, type Worker } from './worker/worker.js';

/** Keys that are passed over make one gap, until none has been for a second, or for ten at most. */
const OVERFLOW_MS = { quiet: 1000, longest: 10_000 };

export interface GroupHostSettings extends Omit<RedisStoreSettings, 'watcherOf'> {
  db: number;
  /** Ends when no more work may be claimed. */
  intake: Lifetime;
  memory: MemoryBudget;
  /** Called every few seconds. */
  beat(): void;
}

/** Runs this process's durable groups on the ledger in Redis: their watching and their workers. */
export class GroupHost {
  readonly store: RedisStore;
  /** Ends when running work is given up. */
  private readonly life: Lifetime;
  private markReady = () => {};
  /** Resolves once the groups are registered, or at the end. */
  readonly ready = new Promise<void>((resolve) => (this.markReady = resolve));
  /** For each group that this process watches, what its watchers share. */
  watching: WatcherContext[] = [];
  private handlers: readonly DurableHandler[] = [];
  private workers: Worker[] = [];
  private droppedAt: number | undefined;

  constructor(
    private readonly topology: Topology,
    readonly namespace: Namespace,
    private readonly status: Status,
    private readonly settings: GroupHostSettings,
  ) {
    this.life = topology.life.child();
    topology.life.onEnd(this.markReady);
    const watcherOf = (group: string, bucket: number) => {
      const { peers = [] } = this.watching.find(({ handler }) => handler.group === group) ?? {};
      for (const watcher of peers) if (watcher.primary === topology.owner(bucket)) return watcher;
      return undefined;
    };
    this.store = new RedisStore(topology, namespace, { ...settings, watcherOf });
    topology.on('connected', () => this.hurry());
  }

  get unattended(): string[] {
    return this.store.registration.unattended;
  }

  queues(): QueueStatus[] {
    return this.workers.map((worker) => worker.status());
  }

  /** From here on no event is missed, though nothing is written before `start()`. */
  prepare(handlers: readonly DurableHandler[]): void {
    const { store, topology, ready, settings } = this;
    const shared = {
      ready,
      life: topology.life,
      budget: settings.memory,
      dropped: (count: number) => this.dropped(count),
      failed: (error: unknown) => store.ledger.failed(error),
    };
    this.handlers = handlers;
    this.watching = handlers
      .filter(({ watch }) => watch && settings.isWorker)
      .map((handler) => ({
        ...shared,
        handler,
        reconciler: new Reconciler(store, handler),
        peers: new Set(),
      }));
  }

  /** Registers the groups and starts their workers. A second call does nothing. */
  start(): void {
    void this.store.registration.run(this.settings.intake, {
      ready: () => this.startWorkers(),
      beat: () => this.settings.beat(),
    });
  }

  /** The ledger may have been lost or changed. */
  hurry(): void {
    this.store.registration.hurry();
    this.store.audit.request();
  }

  /** Call it once the intake has ended. */
  async drained(): Promise<void> {
    await Promise.all(this.workers.map((worker) => worker.drained()));
  }

  /** Gives running work back, and tells the other instances that this worker is gone. */
  async abandon(): Promise<void> {
    this.life.end();
    const told = this.store.ledger.registry.deregister().catch(() => undefined);
    await Promise.all([told, this.drained()]);
  }

  private startWorkers(): void {
    const { handlers, store, status, life } = this;
    const { db, intake, isWorker } = this.settings;
    this.markReady();
    if (!isWorker || intake.ended) return;
    // A request's write may wake a worker, whose calls must not inherit that request's context.
    this.workers = startWorkers(handlers, {
      store,
      status,
      db,
      life,
      intake,
      random: Math.random,
      defer: detach,
    });
    void store.audit.run(
      handlers.map(({ group }) => group),
      intake,
    );
  }

  private dropped(count: number): void {
    if (count === 0) return;
    this.status.counters.dropped += count;
    const isFirst = this.droppedAt === undefined;
    this.droppedAt = performance.now();
    if (isFirst) void this.reportOverflow();
  }

  private async reportOverflow(): Promise<void> {
    this.status.warnOnce(
      "Durable groups pass over some of other clients' keys or values, for lack of room. " +
        'Give Redis more memory, raise ledgerBudgetBytes or memoryBudgetBytes, or pass value: false',
    );
    const since = Date.now();
    const latest = performance.now() + OVERFLOW_MS.longest;
    const left = () => Math.min(this.droppedAt! + OVERFLOW_MS.quiet, latest) - performance.now();
    while (left() > 0 && !this.life.ended) await this.life.pause(left());
    this.droppedAt = undefined;
    if (!this.life.ended) this.status.gaps.missed('overflow', since);
  }
}
