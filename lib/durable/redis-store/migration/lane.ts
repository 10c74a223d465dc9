import { chunksOf } from '../../../core/batcher.js';
import type { Lifetime } from '../../../core/lifetime.js';
import type { Primary } from '../../../redis/primary.js';
import { type Context, moveFirst, type Part, survey } from './moves.js';
import { Room } from './room.js';

const SURVEYS_AT_ONCE = 128;
const MOVES_AT_ONCE = 8;
/** Entries that are due within this time are moved without a rest, and even if room is short. */
const URGENT_MS = 2000;
const MAX_REST_MS = 50;

interface Task extends Part {
  /** When its first remaining entry needs a worker. */
  time: number;
  /** Its place in the queue: `time`, unless it has to let others go first. */
  rank: number;
}

/** Moves the entries of one primary's buckets: the groups by turns, each one's earliest first. */
export class Lane {
  private readonly room: Room;
  private queues: Task[][] | undefined;

  constructor(
    private readonly context: Context,
    private readonly buckets: number[],
    private readonly life: Lifetime,
  ) {
    this.room = new Room(context.servers);
  }

  /** Every entry that needs a worker before this time has been moved. */
  get reached(): number {
    return this.queues?.flat().reduce((first, { time }) => Math.min(first, time), Infinity) ?? 0;
  }

  get primary(): Primary | undefined {
    return this.context.topology.owner(this.buckets[0]);
  }

  get lacksRoom(): boolean {
    return this.room.isShort && this.reached < Infinity;
  }

  /**
   * Gives whether there was anything to do. With `reindexes`, buckets that have been moved already
   * are put on a Cluster's index again, since whoever moved them may have died before doing so.
   */
  async run(reindexes: boolean): Promise<boolean> {
    const queues = (this.queues = await this.findTasks(reindexes));
    const hasWork = () => queues.some((queue) => queue.length > 0);
    const hadWork = hasWork();
    while (hasWork() && !this.life.ended) {
      const startedAt = performance.now();
      let hasAdvanced = false;
      for (const queue of queues) hasAdvanced = (await this.serve(queue)) || hasAdvanced;
      const isUrgent = queues.some(([first]) => first?.time < this.soon());
      const restMs = hasAdvanced ? (performance.now() - startedAt) / 2 : MAX_REST_MS;
      if (!hasAdvanced || !isUrgent) await this.life.pause(Math.min(restMs, MAX_REST_MS));
    }
    return hadWork;
  }

  private async findTasks(reindexes: boolean): Promise<Task[][]> {
    const { context } = this;
    const { groups } = context.registry.definitions;
    const queues = groups.map((): Task[] => []);
    const visit = async (bucket: number) => {
      // A bucket that cannot tell just now gets tasks, which keep trying.
      const found = await survey(context, bucket, groups).catch(() => undefined);
      groups.forEach((group, at) => {
        const time = !found || (reindexes && found[at].hasMoved) ? 0 : found[at].remaining;
        if (time < Infinity) queues[at].push({ group, bucket, time, rank: time });
      });
    };
    for (const wave of chunksOf(this.buckets, Math.ceil(SURVEYS_AT_ONCE / (groups.length || 1)))) {
      if (!this.life.ended) await Promise.all(wave.map(visit));
    }
    return queues.map((queue) => queue.sort(byRank));
  }

  /** Gives whether any task has advanced. */
  private async serve(queue: Task[]): Promise<boolean> {
    if (queue.length === 0 || this.life.ended) return false;
    // If it fails, so do the scripts.
    await this.room.measure(this.primary).catch(() => undefined);
    const latest = this.room.isShort ? this.soon() : undefined;
    const wave = queue.slice(0, MOVES_AT_ONCE).filter(({ time }) => time <= (latest ?? Infinity));
    const advances = await Promise.all(wave.map((task) => this.move(task, latest)));
    if (wave.length > 0) queue.sort(byRank);
    while (queue.at(-1)?.time === Infinity) queue.pop();
    return advances.includes(true);
  }

  private async move(task: Task, latest: number | undefined): Promise<boolean> {
    let hasAdvanced = false;
    try {
      const { count, growth, remaining } = await moveFirst(this.context, task, latest);
      this.room.add(growth);
      hasAdvanced = count > 0 || latest === undefined || remaining > latest;
      task.time = remaining;
    } catch (error) {
      this.context.failed(error);
    }
    task.rank = hasAdvanced ? task.time : Math.max(task.time, this.soon());
    return hasAdvanced;
  }

  private soon(): number {
    return Math.max(Math.floor(this.primary?.clock.now() ?? 0), 0) + URGENT_MS;
  }
}

function byRank(a: Task, b: Task): number {
  return a.rank === b.rank ? 0 : a.rank - b.rank;
}
