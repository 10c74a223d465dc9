import { toBytes } from '../../core/bytes.js';
import { KeyspaceError } from '../../core/errors.js';
import { timings } from '../../core/timings.js';
import type { Primary } from '../../redis/primary.js';
import { HOLD_MS } from '../store.js';
import { type BucketIndex, timeOf, type Visit, type WakeAt } from './bucket-index.js';
import type { Ledger } from './ledger.js';
import { INDEX } from './scripts.js';

const BATCH_SIZE = 512;
/** At most this part of a claim comes from one slot while others wait, so the oldest start first. */
const SLOT_SHARE = 1 / 16;

/** The new times for one group and primary that go out together. */
interface Update {
  group: string;
  primary: Primary | undefined;
  times: Map<number, number>;
  earliest: number;
  /** Gives the home that has it. */
  saved: Promise<number>;
  resolve(home: number): void;
  reject(error: Error): void;
}

/**
 * On Cluster, sorted sets of slots spare the workers from polling 16,384 buckets. Each primary
 * holds the set for its own slots, in a slot called its home, so that it depends on no other.
 */
export class SlotIndex implements BucketIndex {
  private readonly unsent: Update[] = [];
  private readonly visited = new Set<string>();
  /** Per group, about how many due members a due slot has. */
  private readonly densities = new Map<string, number>();

  constructor(
    private readonly context: Pick<
      Ledger,
      'topology' | 'keys' | 'buckets' | 'registry' | 'timeoutMs' | 'failed'
    >,
    private readonly wakeAt: WakeAt,
    /** A part of the index was missing, and has to be rebuilt. */
    private readonly lost: () => void,
  ) {}

  homes(): number[] {
    const { keys, registry } = this.context;
    return keys.isSpread ? registry.homes : [keys.registrySlot];
  }

  /** Gives each primary a home now. Workers would learn only seconds later of one that a write adds. */
  async prepare(): Promise<void> {
    const { keys, topology } = this.context;
    for (const primary of keys.isSpread ? topology.primaries : [])
      await this.addHome(topology.lastSlotOf(primary));
  }

  bringForward(groups: readonly string[], bucket: number, time: number): Promise<unknown> {
    if (groups.length === 1) return this.update(groups[0], bucket, time);
    const saved = Promise.all(groups.map((group) => this.update(group, bucket, time)));
    saved.catch(() => undefined);
    return saved;
  }

  flush(): void {
    for (const update of this.unsent.splice(0)) void this.save(update);
  }

  async visit(home: number, visit: Visit): Promise<void> {
    const { topology, buckets, keys } = this.context;
    if (!keys.isSpread) return visit.claimOffered(home);
    const { group, beforeMs, limit } = visit;
    const key = [keys.part(home, group, 'index')];
    const run = (args: number[]) => buckets.background(home, (to) => INDEX.run(to, key, args));
    const count = Math.ceil(limit / (this.densities.get(group) ?? 1));
    const taken = await run([0, beforeMs, count, HOLD_MS]);
    const [next, cutOff, wasLost, due] = taken;
    // The audit at boot builds a part that this worker has never seen.
    if (wasLost && this.visited.has(`${group} ${home}`)) this.lost();
    this.visited.add(`${group} ${home}`);
    visit.wakeAt(timeOf(next));
    if (due.length === 0 || !(await visit.mayClaim())) return;

    const release = async (times: number[]) => {
      const args = [cutOff + HOLD_MS, beforeMs, 0, 0, ...times];
      visit.wakeAt(timeOf((await run(args))[0]));
    };
    const slots = due.map((slot) => Number(slot.toString()));
    const isHere = (slot: number) => topology.owner(slot) === topology.owner(home);
    // A slot that has moved is handed to its new primary's index, and leaves this one after that.
    for (const slot of slots.filter((each) => !isHere(each))) {
      this.update(group, slot, cutOff - 1)
        .then((to) => (to === home ? undefined : release([slot, -1])))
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

  private update(group: string, bucket: number, time: number): Promise<number> {
    const primary = this.context.topology.owner(bucket);
    let update = this.unsent.find(
      (each) => each.primary === primary && each.group === group && each.times.size < BATCH_SIZE,
    );
    if (!update) {
      let settle!: Pick<Update, 'resolve' | 'reject'>;
      const saved = new Promise<number>((resolve, reject) => (settle = { resolve, reject }));
      saved.catch(() => undefined);
      update = { group, primary, times: new Map(), earliest: time, saved, ...settle };
      if (this.unsent.push(update) === 1) setImmediate(() => this.flush());
    }
    update.times.set(bucket, Math.min(update.times.get(bucket) ?? time, time));
    update.earliest = Math.min(update.earliest, time);
    return update.saved;
  }

  private homeOf(slot: number): number | undefined {
    const { topology } = this.context;
    const primary = topology.owner(slot);
    return primary && this.homes().find((home) => topology.owner(home) === primary);
  }

  /** A primary that has no home gets its last slot as one. */
  private async addHome(slot: number): Promise<number> {
    const { topology, registry } = this.context;
    const primary = topology.owner(slot);
    if (primary && this.homeOf(slot) === undefined)
      await registry.addHome(topology.lastSlotOf(primary));
    const home = this.homeOf(slot);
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

  private async save(update: Update): Promise<void> {
    const { topology, buckets, keys, timeoutMs } = this.context;
    const [slot] = update.times.keys();
    const args = [0, 0, 0, 0];
    update.times.forEach((time, bucket) => args.push(bucket, time));
    const giveUp = () =>
      update.reject(new KeyspaceError('OUTCOME_UNKNOWN', 'the index is out of reach'));
    const timer = setTimeout(giveUp, timeoutMs).unref();
    while (!topology.life.ended) {
      try {
        const home = this.homeOf(slot) ?? (await this.addHome(slot));
        const key = [keys.part(home, update.group, 'index')];
        await buckets.writing(0)(home, (connection, sent) =>
          INDEX.run(connection, key, args, sent),
        );
        clearTimeout(timer);
        this.wakeAt(update.group, home, update.earliest);
        return update.resolve(home);
      } catch (error) {
        this.context.failed(error);
        await topology.life.pause(timings.retry);
      }
    }
    giveUp();
  }
}

/** A slot that a worker has marked is due, whatever its score. */
function timeOfScore(score: string): number {
  return Number(score) % 1 ? 0 : Number(score);
}
