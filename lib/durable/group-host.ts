import type { Bytes } from '../core/bytes.js';
import { detach } from '../core/context.js';
import { type DurableHandler, isWatchedEvent } from '../core/durable.js';
import type { QueueStatus } from '../core/keyspace-status.js';
import type { Lifetime } from '../core/lifetime.js';
import { type MemoryBudget, Quota } from '../core/memory-budget.js';
import type { Namespace } from '../core/namespace.js';
import { PatternIndex } from '../core/pattern-index.js';
import type { Status } from '../core/status.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import type { Reader } from '../notifications/sharing/reading.js';
import type { Topology } from '../redis/topology.js';
import { Following } from './redis-store/following.js';
import { RedisStore, type RedisStoreSettings } from './redis-store/redis-store.js';
import { GroupWatch } from './watch/watch.js';
import { startWorkers, type Worker } from './worker/worker.js';

/** For how long a shutdown waits for each of its last words with Redis. */
const LAST_WORDS_MS = 1000;
/** Keys that are passed over make one gap, until none has been for a second, or for ten at most. */
const OVERFLOW_MS = { quiet: 1000, longest: 10_000 };
/** The parts of the memory budget that the groups which watch divide among them. */
const SHARES = { hints: 1 / 4, rereads: 1 / 8 };

export interface GroupHostSettings extends Omit<RedisStoreSettings, 'watchOf'> {
  db: number;
  /** Ends when no more work may be claimed. */
  intake: Lifetime;
  memory: MemoryBudget;
}

/** Runs this process's durable groups on the ledger in Redis: their watching and their workers. */
export class GroupHost {
  readonly store: RedisStore;
  /** Ends when running work is given up. */
  private readonly life: Lifetime;
  private readonly watches = new Map<string, GroupWatch>();
  private readonly watchIndex = new PatternIndex<GroupWatch>();
  private markReady = () => {};
  private handlers: readonly DurableHandler[] = [];
  private workers: Worker[] = [];
  private droppedAt: number | undefined;

  constructor(
    private readonly topology: Topology,
    private readonly namespace: Namespace,
    private readonly status: Status,
    private readonly settings: GroupHostSettings,
  ) {
    this.life = topology.life.child();
    const watchOf = (group: string) => this.watches.get(group);
    this.store = new RedisStore(topology, namespace, { ...settings, watchOf });
    topology.on('connected', () => this.hurry());
  }

  get readers(): Reader[] {
    return [...this.watches.values()];
  }

  get unattended(): string[] {
    return this.store.registration.unattended;
  }

  queues(): QueueStatus[] {
    return this.workers.map((worker) => worker.status());
  }

  /** From here on no event is missed, though nothing is written before `start()`. */
  prepare(handlers: readonly DurableHandler[]): void {
    const { topology, namespace, store, life, settings } = this;
    const ready = new Promise<void>((resolve) => (this.markReady = resolve));
    life.onEnd(this.markReady);
    this.handlers = handlers;
    const dropped = (count: number) => this.dropped(count);
    const failed = (error: unknown) => store.ledger.failed(error);
    const watching = settings.isWorker ? handlers.filter(({ watch }) => watch) : [];
    const quotaOf = (share: number) => new Quota(settings.memory, share / watching.length);
    for (const handler of watching) {
      const quotas = { hints: quotaOf(SHARES.hints), rereads: quotaOf(SHARES.rereads) };
      const context = { topology, namespace, ready, life, quotas, dropped, failed };
      const watch = new GroupWatch(handler, new Following(store, handler), context);
      this.watches.set(handler.group, watch);
      this.watchIndex.add(handler.patterns, watch);
    }
  }

  /** Registers the groups and starts their workers. A second call does nothing. */
  start(): void {
    void this.store.registration.run(this.settings.intake, {
      ready: () => this.startWorkers(),
      beat: () => this.watches.forEach((watch) => void watch.review()),
    });
  }

  /** The ledger may have been lost or changed. */
  hurry(): void {
    this.store.registration.hurry();
    this.store.audit.request();
  }

  hear(subscriber: NodeSubscriber, type: string, key: Bytes): void {
    if (this.watches.size === 0 || !isWatchedEvent(type)) return;
    for (const { target } of this.watchIndex.find(key)) target.hear(subscriber, type, key);
  }

  resume(subscriber: NodeSubscriber, period: Lifetime): void {
    for (const watch of this.watches.values()) watch.resume(subscriber, period);
  }

  /** Acts on the events so far. It needs the subscribers, to tell a deletion from an expiry. */
  async stopWatching(): Promise<void> {
    const flushes = [...this.watches.values()].map((watch) => watch.flushed());
    await this.life.within(LAST_WORDS_MS, Promise.all(flushes));
  }

  /** Call it once the intake has ended. */
  async drained(): Promise<void> {
    await Promise.all(this.workers.map((worker) => worker.drained()));
  }

  /** Gives running work back, and tells the other instances that this worker is gone. */
  async abandon(): Promise<void> {
    this.life.end();
    const told = this.store.ledger.registry.deregister().catch(() => undefined);
    await this.topology.life.within(LAST_WORDS_MS, Promise.all([told, this.drained()]));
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
