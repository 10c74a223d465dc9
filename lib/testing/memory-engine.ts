import { type Bytes, toBytes, toText } from '../core/bytes.js';
import type { DurableHandler, KeyWrite } from '../core/durable.js';
import { noGroupMatches } from '../core/group-errors.js';
import type { ExpiredValue, HandlerFailure, KeyspaceGap } from '../core/events.js';
import type { Interest } from '../core/interest.js';
import type { Pattern } from '../core/pattern.js';
import { Queues } from '../handlers/queues.js';
import type { Engine, EngineContext, EngineStatus } from '../engine/engine.js';
import { ManualClock } from './manual-clock.js';
import { MemoryAdmin } from './memory-admin.js';
import { MemoryGroup } from './memory-group.js';

/** Stands in for Redis: the keys that `ExpiringKeys` wrote, and the events that they cause. */
export class MemoryEngine implements Engine {
  phase: 'booting' | 'running' | 'stopped' = 'booting';
  readonly clock = new ManualClock();
  readonly failures: HandlerFailure[] = [];
  readonly keys = new Map<Bytes, { value: string; deadline: number }>();
  private readonly byName = new Map<string, MemoryGroup>();
  readonly groups = new MemoryAdmin(this.byName, this.keys);
  private readonly queues: Queues;

  constructor(
    private readonly context: EngineContext,
    otherGroups: ReadonlyMap<string, readonly Pattern[]>,
  ) {
    const { reporter } = context;
    const report = reporter.failure.bind(reporter);
    reporter.failure = (failure) => {
      this.failures.push(failure);
      report(failure);
    };
    this.queues = new Queues(reporter);
    for (const [name, patterns] of otherGroups) this.register(name, patterns);
    for (const { group, patterns } of context.durableHandlers()) this.register(group, patterns);
  }

  async start(_interests: readonly Interest[], durable: readonly DurableHandler[]): Promise<void> {
    this.phase = 'running';
    for (const handler of durable) {
      if (!this.byName.has(handler.group)) this.register(handler.group, handler.patterns);
      if (this.context.options.workers !== true) continue;
      this.byName.get(handler.group)?.work(handler, this.queues);
    }
    this.gap({ reason: 'startup', from: new Date(0), to: new Date() });
  }

  async write({ action, key, value, time, isAbsolute }: KeyWrite): Promise<boolean> {
    // As over a socket, the events of a handler's own write do not interrupt that handler.
    await Promise.resolve();
    if (this.groupsOf(key).length === 0) {
      const patterns = [...this.byName.values()].flatMap(({ sources }) => sources);
      throw noGroupMatches(toText(key), patterns);
    }
    const stored = action === 'set' ? { value } : this.keys.get(key);
    if (!stored) return false;
    if (action === 'cancel') {
      this.keys.delete(key);
      this.emit('del', key);
      return true;
    }
    const now = this.clock.now();
    const entry = { value: stored.value, deadline: isAbsolute ? time : now + time };
    const isOver = entry.deadline <= now;
    this.keys.set(key, entry);
    if (action === 'set') this.emit('set', key);
    if (action === 'set' || !isOver) this.emit('expire', key);
    this.clock.after(entry.deadline - now, () => {
      // Redis deletes a key whose deadline is in the past, and does not call that an expiry.
      if (this.keys.get(key) === entry) this.end(key, entry, isOver ? 'del' : 'expired');
    });
    return true;
  }

  expire(key: Bytes, value?: ExpiredValue, db = this.context.db): void {
    if (db !== this.context.db) return this.emit('expired', key, db);
    value ??= this.keys.get(key)?.value;
    this.end(key, { value, deadline: this.clock.now() }, 'expired');
  }

  emit(type: string, key: Bytes, db = this.context.db, fields?: string[]): void {
    if (this.isListening && !this.isOwn(key)) this.context.dispatch.event(db, type, key, fields);
  }

  gap(gap: KeyspaceGap): void {
    if (this.isListening) this.context.reporter.gap(gap);
  }

  /** Durable and other handlers can give each other work. */
  async settled(): Promise<void> {
    do {
      await this.queues.idle();
      await this.context.idle();
    } while (this.queues.status().some(({ running }) => running > 0));
  }

  status(): EngineStatus {
    const unattended = [...this.byName].filter(([, g]) => !g.hasWorker && g.counts().due > 0);
    return {
      state: 'up',
      problems: [],
      nodes: [{ address: 'memory', state: 'up', unverified: '' }],
      queues: this.queues.status(),
      deadlines: 0,
      scanning: false,
      unattendedGroups: unattended.map(([name]) => name),
    };
  }

  async stop(): Promise<void> {
    this.phase = 'stopped';
    for (const group of this.byName.values()) group.stop();
    await this.queues.idle();
  }

  async abandon(): Promise<void> {
    for (const group of this.byName.values()) group.abandon();
  }

  async close(): Promise<void> {}

  private get isListening(): boolean {
    return this.phase === 'running' && !!this.context.options.workers;
  }

  private register(name: string, patterns: readonly Pattern[]): void {
    this.byName.set(name, new MemoryGroup(patterns, this.clock, this.context));
  }

  private isOwn(key: Bytes): boolean {
    return key.startsWith(toBytes(this.context.options.prefix));
  }

  private groupsOf(key: Bytes): MemoryGroup[] {
    return this.isOwn(key) ? [] : [...this.byName.values()].filter((group) => group.matches(key));
  }

  private end(key: Bytes, last: { value: ExpiredValue; deadline: number }, type: string): void {
    this.keys.delete(key);
    this.emit(type, key);
    for (const group of this.groupsOf(key)) group.deliver(key, last.deadline, last.value);
  }
}
