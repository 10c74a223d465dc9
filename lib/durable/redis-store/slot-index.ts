import { Gatherer } from '../../core/batcher.js';
import { toBytes } from '../../core/bytes.js';
import { KeyspaceError } from '../../core/errors.js';
import type { Primary } from '../../redis/primary.js';
import type { Topology } from '../../redis/topology.js';
import { HOLD_MS } from '../store.js';
import { type BucketIndex, type Noted, timeOf, type Visit } from './bucket-index.js';
import type { Buckets } from './buckets.js';
import type { Keys } from './keys.js';
import type { Registry } from './registry.js';
import { INDEX } from './scripts.js';

const BATCH_SIZE = 512;
const RETRY_MS = 100;
/** At most this part of a claim comes from one slot while others wait, so the oldest start first. */
const SLOT_SHARE = 1 / 16;

export interface SlotIndexContext {
  topology: Topology;
  keys: Keys;
  buckets: Buckets;
  registry: Registry;
  timeoutMs: number;
  failed(error: unknown): void;
  /** A part of the index was missing, and has to be rebuilt. */
  lost(): void;
  noted: Noted;
}

/** The notes for one group and primary that go out together. */
interface Notes {
  group: string;
  times: Map<number, number>;
  earliest: number;
  saved: Promise<number | undefined>;
  resolve(home: number | undefined): void;
}

/**
 * On Cluster, sorted sets of slots spare the workers from polling 16,384 buckets. Each primary
 * holds the set for its own slots, in a slot called its home, so that it depends on no other.
 */
export class SlotIndex implements BucketIndex {
  readonly steps = 3;
  private readonly unsent = new Map<Primary | undefined, Notes[]>();
  private readonly gatherer = new Gatherer<Notes, undefined>((notes) => this.save(notes));
  /** Per group, about how many due members a due slot has. */
  private readonly densities = new Map<string, number>();

  constructor(private readonly context: SlotIndexContext) {}

  homes(): number[] {
    const { keys, registry } = this.context;
    return keys.isSpread ? registry.homes : [keys.registrySlot];
  }

  note(group: string, bucket: number, time: number): Promise<number | undefined> {
    const primary = this.context.topology.owner(bucket);
    const all = this.unsent.get(primary) ?? [];
    let notes = all.find((each) => each.group === group && each.times.size < BATCH_SIZE);
    if (!notes) {
      let resolve!: Notes['resolve'];
      const saved = new Promise<number | undefined>((settle) => (resolve = settle));
      notes = { group, times: new Map(), earliest: Infinity, saved, resolve };
      this.unsent.set(primary, [...all, notes]);
      this.gatherer.push(notes, undefined);
    }
    // A bucket that has become empty is visited at once, which takes it off the index.
    const earliest = Math.min(notes.times.get(bucket) ?? Infinity, time === Infinity ? 0 : time);
    notes.times.set(bucket, earliest);
    notes.earliest = Math.min(notes.earliest, time);
    return notes.saved;
  }

  async visit(home: number, visit: Visit): Promise<void> {
    const { topology, buckets, keys } = this.context;
    const { group, beforeMs, limit } = visit;
    const key = [keys.part(home, group, 'index')];
    const count = Math.ceil(limit / (this.densities.get(group) ?? 1));
    const taken = await buckets.run(home, INDEX, key, [0, beforeMs, count, HOLD_MS]);
    const [next, cutOff, wasLost, due] = taken;
    if (wasLost) this.context.lost();
    visit.expect(timeOf(next));
    if (due.length === 0 || !(await visit.mayClaim())) return;

    const release = async (times: number[]) => {
      const args = [cutOff + HOLD_MS, beforeMs, 0, 0, ...times];
      visit.expect(timeOf((await buckets.run(home, INDEX, key, args))[0]));
    };
    const slots = due.map((slot) => Number(slot.toString()));
    const isHere = (slot: number) => topology.owner(slot) === topology.owner(home);
    // A slot that has moved is handed to its new primary's index, and leaves this one after that.
    for (const slot of slots.filter((each) => !isHere(each))) {
      this.note(group, slot, cutOff - 1)
        .then((to) => (to === undefined || to === home ? undefined : release([slot, -1])))
        .catch((error: unknown) => this.context.failed(error));
    }
    const times = await this.visitSlots(slots.filter(isHere), cutOff, visit);
    release(times).catch((error: unknown) => this.context.failed(error));
  }

  async list(group: string, timeoutMs?: number): Promise<Map<number, number>> {
    const { buckets, keys } = this.context;
    const times = new Map<number, number>();
    const read = async (home: number) => {
      const args = [keys.part(home, group, 'index'), '-inf', '(+inf', 'withscores'];
      const reply = await buckets.read(
        home,
        (connection) => connection.send<string[]>('zrangebyscore', args),
        timeoutMs,
      );
      for (let at = 0; at < reply.length; at += 2) {
        const bucket = Number(reply[at]);
        times.set(bucket, Math.min(times.get(bucket) ?? Infinity, timeOfScore(reply[at + 1])));
      }
    };
    await Promise.all(this.homes().map(read));
    return times;
  }

  /** As `list` would give it. */
  async timeOf(group: string, bucket: number): Promise<number | undefined> {
    const { topology, keys } = this.context;
    const home = await this.homeFor(bucket);
    const score = await topology.run(home, 0, (connection) =>
      connection.send<string | null>('zscore', [keys.part(home, group, 'index'), bucket]),
    );
    return score === null ? undefined : timeOfScore(score);
  }

  /** The home of the primary that has the slot. One that has none gets its last slot as its home. */
  async homeFor(slot: number): Promise<number> {
    const { topology, registry } = this.context;
    const primary = topology.owner(slot);
    const find = () => this.homes().find((home) => topology.owner(home) === primary);
    if (primary && find() === undefined) await registry.addHome(topology.lastSlotOf(primary));
    const home = primary && find();
    if (home === undefined) throw new KeyspaceError('UNAVAILABLE', `slot ${slot} has no index yet`);
    return home;
  }

  /** Gives slots and their next times by turns. A slot that fails keeps its mark, and comes up again. */
  private async visitSlots(slots: number[], cutOff: number, visit: Visit): Promise<number[]> {
    const { topology, keys } = this.context;
    const { group, limit } = visit;
    const share = Math.ceil(Math.max(limit / slots.length, limit * SLOT_SHARE));
    const times: number[] = [];
    let [left, found] = [limit, 0];
    const visitSlot = async (slot: number) => {
      try {
        const args = [keys.part(slot, group, 'due'), '-inf', `(${cutOff}`, 'limit', 0, share];
        const members = await topology.run(slot, 0, (connection) =>
          connection.sendForBuffers<Buffer[]>('zrangebyscore', args),
        );
        const taken = members.slice(0, left).map(toBytes);
        left -= taken.length;
        found += members.length;
        const isPassedOver = members.length > 0 && taken.length === 0;
        const time = isPassedOver ? 0 : await visit.claim(slot, taken);
        if (time >= 0) times.push(slot, time === Infinity ? -1 : time);
      } catch (error) {
        this.context.failed(error);
      }
    };
    await Promise.all(slots.map(visitSlot));
    this.densities.set(group, Math.max(found / slots.length || 1, 1));
    return times;
  }

  private async save(notes: Notes): Promise<void> {
    const { topology, buckets, keys } = this.context;
    this.unsent.clear();
    const [slot] = notes.times.keys();
    const args = [0, 0, 0, 0];
    notes.times.forEach((time, bucket) => args.push(bucket, time));
    const timer = setTimeout(() => notes.resolve(undefined), this.context.timeoutMs).unref();
    void notes.saved.then(() => clearTimeout(timer));
    while (!topology.life.ended) {
      try {
        const home = await this.homeFor(slot);
        await buckets.write(home, INDEX, [keys.part(home, notes.group, 'index')], args, 0);
        this.context.noted(notes.group, home, notes.earliest);
        return notes.resolve(home);
      } catch (error) {
        this.context.failed(error);
        await topology.life.pause(RETRY_MS);
      }
    }
    notes.resolve(undefined);
  }
}

/** A slot that a worker has marked is due, whatever its score. */
function timeOfScore(score: string): number {
  return Number(score) % 1 ? 0 : Number(score);
}
