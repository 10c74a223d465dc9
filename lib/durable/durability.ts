import type { Bytes } from '../core/bytes.js';
import { type DurableHandler, isWatchedEvent } from '../core/durable.js';
import { isTransient, KeyspaceError } from '../core/errors.js';
import type { Namespace } from '../core/namespace.js';
import { PatternIndex } from '../core/pattern-index.js';
import type { Reporter } from '../core/reporter.js';
import type { QueueStatus } from '../core/status.js';
import type { Connection } from '../redis/connection.js';
import type { Lifetime } from '../core/lifetime.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import type { Primary } from '../redis/primary.js';
import { FIRST_SCAN } from '../redis/scanner.js';
import type { Topology } from '../redis/topology.js';
import { Admin } from './admin.js';
import { Adoption } from './adoption.js';
import { catchUp } from './catch-up.js';
import { Ledger, type LedgerSettings } from './ledger.js';
import { Upkeep } from './upkeep.js';
import { Worker } from './worker.js';
import { Writer } from './writer.js';

/** How long a call of the app waits for Redis to be reachable. */
const PATIENCE_MS = 10_000;
const FAREWELL_MS = 1000;
const RETRY_MS = 1000;

export interface DurabilitySettings extends LedgerSettings {
  db: number;
  /** Ends when no more work may be claimed. */
  intake: Lifetime;
  /** The app's durable handlers. Asked for early if the app writes a key while it boots. */
  handlers(): readonly DurableHandler[];
  subscriberOf(primary: Primary): Connection | undefined;
  flushed(since: number): void;
}

/** Everything that durable groups need in one process, started and stopped in order. */
export class Durability {
  readonly admin: Admin;
  readonly writer: Writer;
  readonly upkeep: Upkeep;
  private readonly ledger: Ledger;
  /** Ends when running work is given up. */
  private readonly work: Lifetime;
  private readonly adoptions = new Map<string, Adoption>();
  private readonly watchIndex = new PatternIndex<Adoption>();
  private readonly catchUps = new Map<Primary, Lifetime>();
  private readonly periods = new Map<NodeSubscriber, Lifetime>();
  private workers: Worker[] = [];
  private hasHandlers = false;
  private markReady!: () => void;
  private readonly ready = new Promise<void>((resolve) => (this.markReady = resolve));

  constructor(
    topology: Topology,
    namespace: Namespace,
    reporter: Reporter,
    private readonly settings: DurabilitySettings,
  ) {
    this.work = topology.life.child();
    this.work.onEnd(this.markReady);
    this.ledger = new Ledger(topology, namespace, reporter, settings, () => this.upkeep.hurry());
    this.admin = new Admin(this.ledger, PATIENCE_MS);
    this.writer = new Writer(this.ledger, this.adoptions, PATIENCE_MS, (ms) =>
      this.prepareWrites(ms),
    );
    this.upkeep = new Upkeep(this.ledger, this.admin, settings.intake, {
      ready: () => this.startWorkers(),
      flushed: (since) => settings.flushed(since),
      round: () => this.catchUpOnSkipped(),
    });
    topology.on('connected', () => this.upkeep.hurry());
  }

  /** Why this app's groups cannot work at all. */
  get obstacle(): KeyspaceError | undefined {
    const { registry } = this.ledger;
    if (registry.own.length === 0 || (this.upkeep.isReady && !registry.refusal)) return undefined;
    const waiting = new KeyspaceError('UNAVAILABLE', 'The durable groups are not registered yet');
    return registry.refusal ?? this.upkeep.problems().at(0) ?? waiting;
  }

  get isScanning(): boolean {
    return this.catchUps.size > 0;
  }

  queues(): QueueStatus[] {
    return this.workers.map((worker) => worker.status());
  }

  /** From here on no event is missed, though nothing is written before `upkeep` runs. */
  setHandlers(handlers: readonly DurableHandler[]): void {
    const { ledger, ready, work: life, settings } = this;
    this.hasHandlers = true;
    ledger.registry.own = handlers;
    for (const { group, patterns, watch } of settings.isWorker ? handlers : []) {
      if (!watch) continue;
      const subscriberOf = (primary: Primary) => settings.subscriberOf(primary);
      const adoption = new Adoption(group, { ledger, life, ready, subscriberOf });
      this.adoptions.set(group, adoption);
      this.watchIndex.add(patterns, adoption);
    }
  }

  hear(subscriber: NodeSubscriber, type: string, key: Bytes): void {
    if (this.adoptions.size === 0 || !isWatchedEvent(type)) return;
    for (const { target } of this.watchIndex.find(key)) target.hear(subscriber, type, key);
  }

  resume(subscriber: NodeSubscriber, period: Lifetime): void {
    if (this.adoptions.size === 0) return;
    // Those of writes during the gap will never come.
    for (const { echoes } of this.adoptions.values()) echoes.forget();
    this.periods.set(subscriber, period);
    period.onEnd(() => this.periods.delete(subscriber));
    void this.catchUp(subscriber.primary, period);
  }

  /** Acts on the events so far. It needs the subscribers, to tell a deletion from an expiry. */
  async adoptLast(): Promise<void> {
    const pings = [...this.periods.keys()].flatMap(({ connection }) => connection?.ping() ?? []);
    const adopted = Promise.allSettled(pings).then(() =>
      Promise.all([...this.adoptions.values()].map((adoption) => adoption.flushed())),
    );
    await this.work.within(FAREWELL_MS, adopted);
  }

  /** Call it once the intake has ended. */
  async drained(): Promise<void> {
    await Promise.all(this.workers.map((worker) => worker.drained()));
  }

  /** Gives up running work, and tells the other instances that this worker is gone. */
  async resign(): Promise<void> {
    const { registry, topology } = this.ledger;
    this.work.end();
    const wasWorking = registry.isWorker && registry.epoch && registry.own.length > 0;
    registry.isWorker = false;
    if (!wasWorking) return;
    const farewell = registry.announce(0).catch(() => undefined);
    await topology.life.within(FAREWELL_MS, farewell);
  }

  private async prepareWrites(patienceMs: number): Promise<void> {
    const { registry } = this.ledger;
    if (!this.hasHandlers) registry.own = this.settings.handlers();
    await registry.refresh(patienceMs);
    // A primary that is out of reach just now is no reason to refuse keys of the others.
    await this.upkeep.checkPrimaries().catch((error: unknown) => {
      if (!isTransient(error)) throw error;
    });
    await registry.register(patienceMs);
  }

  private startWorkers(): void {
    const { ledger, work: life, settings } = this;
    this.markReady();
    if (!settings.isWorker || settings.intake.ended) return;
    let turn = Promise.resolve();
    const takeTurn = (task: () => Promise<void>) => (turn = turn.then(task));
    const context = { ledger, life, takeTurn, db: settings.db, intake: settings.intake };
    this.workers = ledger.registry.own.map(
      (handler) => new Worker(handler, this.adoptions.get(handler.group), context),
    );
  }

  private catchUpOnSkipped(): void {
    const adoptions = [...this.adoptions.values()].filter(({ hasSkipped }) => hasSkipped);
    if (adoptions.length === 0 || this.isScanning || this.ledger.budget.full.length > 0) return;
    for (const adoption of adoptions) adoption.hasSkipped = false;
    for (const [{ primary }, period] of this.periods) void this.catchUp(primary, period);
  }

  private async catchUp(primary: Primary, period: Lifetime): Promise<void> {
    const life = period.child();
    this.catchUps.set(primary, life);
    life.onEnd(() => this.catchUps.delete(primary));
    await this.ready;
    const watched = {
      adoptions: [...this.adoptions.values()],
      patterns: this.ledger.registry.own.flatMap(({ watch, patterns }) => (watch ? patterns : [])),
      index: this.watchIndex,
    };
    while (!life.ended && primary.connection) {
      try {
        const pace = { connection: primary.connection, share: FIRST_SCAN, life };
        await catchUp(this.ledger, primary, pace, watched);
        break;
      } catch (error) {
        this.ledger.failed(error);
        await life.pause(RETRY_MS);
      }
    }
    life.end();
  }
}
