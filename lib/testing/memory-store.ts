import type { Bytes } from '../core/bytes.js';
import type { DurableHandler, EntryQuery, GroupStats, KeyWrite } from '../core/durable.js';
import type { ValueBuffer } from '../core/events.js';
import type { Lifetime } from '../core/lifetime.js';
import { byPlace, placeOf } from '../durable/entry-order.js';
import { badCursor, groupInUse, noGroupMatches } from '../durable/group-errors.js';
import { type Definition, Definitions } from '../durable/groups/definitions.js';
import type { Consumer, Selection, SteerAction, Store, WorkQueue } from '../durable/store.js';
import type { ManualClock } from './manual-clock.js';
import { copyOf, type KeyState, MemoryGroup } from './memory-group.js';

/** The keys of `ExpiringKeys` and the ledger, in memory and on a clock that a test moves. */
export class MemoryStore implements Store {
  private readonly keys = new Map<Bytes, KeyState & { value: Buffer }>();
  private readonly byName = new Map<string, MemoryGroup>();
  private definitions = new Definitions([]);

  constructor(
    private readonly clock: ManualClock,
    /** How the module's own keys begin. No group matches those. */
    private readonly ownPrefix: Bytes,
    private readonly emit: (type: string, key: Bytes) => void,
    private readonly showPaused: (groups: string[]) => void,
  ) {}

  /** The groups that have due work and no worker. */
  get unattended(): string[] {
    return [...this.byName].flatMap(([name, group]) => (group.isUnattended ? name : []));
  }

  register(definition: Definition): void {
    const { group, beforeMs, value } = definition;
    if (this.byName.has(group)) return;
    this.byName.set(group, new MemoryGroup(beforeMs, value, this.clock));
    this.definitions = new Definitions([...this.definitions.all, definition]);
  }

  peek(key: Bytes): { value: Buffer; deadline: number } | undefined {
    const state = this.keys.get(key);
    return state && { value: Buffer.from(state.value), deadline: state.deadline };
  }

  async read(key: Bytes) {
    this.checkMatch(key);
    return this.peek(key);
  }

  async write({ action, key, value, ifValue, time, isAbsolute, trace }: KeyWrite) {
    // As over a socket, the events of a handler's own write do not interrupt that handler.
    await Promise.resolve();
    this.checkMatch(key);
    const old = this.keys.get(key);
    const isSet = action === 'set' || action === 'setIfAbsent';
    if (action !== 'set' && isSet === (old !== undefined)) return undefined;
    if (ifValue !== undefined && !old?.value.equals(Buffer.from(ifValue))) return undefined;
    if (action === 'cancel') {
      this.keys.delete(key);
      for (const group of this.groupsOf(key)) group.cancel(key);
      this.emit('del', key);
      return 0;
    }
    const [now, advanced] = [this.clock.now(), this.clock.advanced];
    const deadline = time + (action === 'extend' ? old!.deadline : isAbsolute ? 0 : now);
    const delayMs = action === 'extend' ? old!.endsAt - advanced + time : deadline - now;
    const endsAt = advanced + delayMs;
    const state = { value: isSet ? Buffer.from(value) : old!.value, deadline, endsAt, trace };
    this.keys.set(key, state);
    if (isSet) this.emit('set', key);
    if (isSet || delayMs > 0) this.emit('expire', key);
    for (const group of this.groupsOf(key)) group.schedule(key, state);
    const end = () => {
      // Redis deletes a key whose deadline is in the past, and does not call that an expiry.
      if (this.keys.get(key) === state) this.end(key, state, delayMs > 0 ? 'expired' : 'del');
    };
    this.clock.after(delayMs, end);
    return deadline;
  }

  /** Expires the key now, whether it was set or not. */
  expire(key: Bytes, value: ValueBuffer): void {
    const old = this.keys.get(key);
    const state = {
      value: value ?? old?.value,
      deadline: this.clock.now(),
      endsAt: this.clock.advanced,
      trace: old?.trace ?? '',
    };
    this.end(key, state, 'expired');
  }

  queueOf(handler: DurableHandler, consumer: Consumer, intake: Lifetime): WorkQueue {
    const group = this.byName.get(handler.group)!;
    group.serve(consumer, handler.concurrency);
    intake.onEnd(() => group.serve(undefined, 0));
    return group;
  }

  async groups(): Promise<string[]> {
    return [...this.byName.keys()];
  }

  async stats(name: string): Promise<GroupStats> {
    const { entries, isPaused: paused } = this.byName.get(name)!;
    const now = this.clock.now();
    const stats = { scheduled: 0, retrying: 0, due: 0, running: 0, dead: 0, oldestDueMs: 0 };
    for (const { state, nextAt } of entries) {
      stats[state]++;
      if (state === 'due') stats.oldestDueMs = Math.max(stats.oldestDueMs, now - nextAt!);
    }
    return { ...stats, scheduled: stats.scheduled + stats.retrying, paused };
  }

  async list(name: string, { state, key, cursor, limit }: EntryQuery) {
    if (cursor !== undefined && !/^\d \d{16} \d{21}$/.test(cursor)) throw badCursor(cursor);
    const rest = [...this.byName.get(name)!.entries]
      .filter((entry) => (state ?? entry.state) === entry.state && (key ?? entry.key) === entry.key)
      .filter((entry) => placeOf(entry) > (cursor ?? ''))
      .sort(byPlace);
    const items = rest.slice(0, limit).map((entry) => ({ ...entry, value: copyOf(entry.value) }));
    return rest.length > limit ? { items, cursor: placeOf(items[limit - 1]) } : { items };
  }

  async steer(name: string, action: SteerAction, { states, id }: Selection): Promise<number> {
    const group = this.byName.get(name)!;
    const chosen = [...group.entries].filter(
      (entry) => states.includes(entry.state) && (id ?? entry.id) === entry.id,
    );
    for (const entry of chosen) group[action === 'run' ? 'run' : 'remove'](entry);
    return chosen.length;
  }

  async setPaused(name: string, isPaused: boolean): Promise<void> {
    this.byName.get(name)!.setPaused(isPaused);
    this.showPaused([...this.byName].flatMap(([name, group]) => (group.isPaused ? name : [])));
  }

  async remove(name: string): Promise<boolean> {
    if (this.byName.get(name)?.hasWorker) throw groupInUse(name);
    this.definitions = new Definitions(this.definitions.all.filter(({ group }) => group !== name));
    return this.byName.delete(name);
  }

  private groupsOf(key: Bytes): MemoryGroup[] {
    if (key.startsWith(this.ownPrefix)) return [];
    return this.definitions.targetsOf(key).map(({ group }) => this.byName.get(group)!);
  }

  private checkMatch(key: Bytes): void {
    if (this.groupsOf(key).length === 0) throw noGroupMatches(key, this.definitions.patterns());
  }

  private end(key: Bytes, state: KeyState, type: string): void {
    this.keys.delete(key);
    this.emit(type, key);
    for (const group of this.groupsOf(key)) group.expire(key, state);
  }
}
