import { type Bytes, toBytes } from '../core/bytes.js';
import type { DurableHandler } from '../core/durable.js';
import type { KeyspaceGap, ValueBuffer } from '../core/events.js';
import { Lifetime } from '../core/lifetime.js';
import { pauseProblem } from '../durable/group-errors.js';
import { Admin } from '../durable/groups/admin.js';
import { type Definition, definitionOf } from '../durable/groups/definitions.js';
import { startWorkers, type Worker } from '../durable/worker/worker.js';
import type { Engine, EngineContext, EngineWork } from '../engine/engine.js';
import type { ManualClock } from './manual-clock.js';
import { MemoryStore } from './memory-store.js';

/** Stands in for Redis: the real workers on a store in memory, and the events that keys cause. */
export class MemoryEngine implements Engine {
  phase: 'booting' | 'running' | 'stopped' = 'booting';
  readonly keys: MemoryStore;
  readonly groups: Admin;
  private readonly life = new Lifetime();
  private readonly intake = this.life.child();
  private readonly ownPrefix: Bytes;
  private readonly db: number;
  private workers: Worker[] = [];

  constructor(
    private readonly context: EngineContext,
    clock: ManualClock,
    otherGroups: readonly Definition[],
  ) {
    this.ownPrefix = toBytes(context.options.prefix);
    this.db = context.options.source.db;
    const setDegraded = context.status.source('degraded');
    const isOwn = (name: string) => context.durableHandlers().some(({ group }) => group === name);
    const showPaused = (groups: string[]) => setDegraded(...groups.filter(isOwn).map(pauseProblem));
    this.keys = new MemoryStore(clock, this.ownPrefix, this.emit.bind(this), showPaused);
    this.groups = new Admin(this.keys);
    for (const group of [...context.durableHandlers().map(definitionOf), ...otherGroups]) {
      this.keys.register(group);
    }
  }

  async start(durable: readonly DurableHandler[]): Promise<void> {
    const { keys: store, life, intake, db } = this;
    const { status, options } = this.context;
    this.phase = 'running';
    status.addNode({ address: 'memory', unverified: '' }, life);
    for (const handler of durable) store.register(definitionOf(handler));
    // Fake timers would hold up `process.nextTick`.
    const defer = (task: () => void) => void Promise.resolve().then(task);
    // Without jitter, so that a test knows when a retry comes.
    const context = { store, status, db, life, intake, defer, random: () => 0 };
    if (options.workers === true) this.workers = startWorkers(durable, context);
    this.gap({ reason: 'startup', from: new Date(0), to: new Date() });
  }

  expire(key: Bytes, value?: ValueBuffer, db = this.db): void {
    if (db === this.db) this.keys.expire(key, value);
    else this.emit('expired', key, db);
  }

  emit(type: string, key: Bytes, db = this.db, fields?: string[]): void {
    const { dispatch } = this.context;
    if (!this.isListening || key.startsWith(this.ownPrefix)) return;
    dispatch.event(db, type, key, fields);
    for (const handler of dispatch.shared) handler.take({ db, type, key, fields });
  }

  gap(gap: KeyspaceGap): void {
    if (this.isListening) this.context.status.reportGap(gap);
  }

  get isIdle(): boolean {
    return this.context.dispatch.isIdle && this.workers.every(({ isIdle }) => isIdle);
  }

  /** Resolves when the present work has ended, which may have caused more. */
  async idle(): Promise<void> {
    await this.drained();
    await this.context.dispatch.idle();
  }

  work(): EngineWork {
    return {
      queues: this.workers.map((worker) => worker.status()),
      deadlines: 0,
      scanning: false,
      unattendedGroups: this.keys.unattended,
    };
  }

  async stop(): Promise<void> {
    this.phase = 'stopped';
    this.intake.end();
    await this.drained();
  }

  async abandon(): Promise<void> {
    this.life.end();
    this.workers = [];
  }

  async close(): Promise<void> {}

  private get isListening(): boolean {
    return this.phase === 'running' && !!this.context.options.workers;
  }

  private async drained(): Promise<void> {
    await Promise.all(this.workers.map((worker) => worker.drained()));
  }
}
