import { groupBy } from '../../../core/batcher.js';
import { KeyspaceError } from '../../../core/errors.js';
import type { Lifetime } from '../../../core/lifetime.js';
import { Lane } from './lane.js';
import type { Context } from './moves.js';

/** With `appendfsync everysec`, a crash of Redis undoes no write that is older than this. */
const SAVED_MS = 2000;

/** One leader's work: it moves all that remains, on each primary at that primary's pace. */
export class Pass {
  isDone = false;
  private readonly lanes: Lane[];

  constructor(
    private readonly context: Context,
    private readonly life: Lifetime,
  ) {
    const byOwner = groupBy(context.keys.allBuckets(), (bucket) => context.topology.owner(bucket));
    this.lanes = [...byOwner.values()].map((buckets) => new Lane(context, buckets, life));
  }

  /** Every entry that needs a worker before this time has been moved. */
  get reached(): number {
    return Math.min(...this.lanes.map(({ reached }) => reached));
  }

  problems(): KeyspaceError[] {
    const problem = new KeyspaceError(
      'LEDGER_FULL',
      "The ledger's migration waits for free memory, and meanwhile moves only what is due. " +
        'Raise maxmemory, or free some memory',
    );
    const short = this.lanes.filter(({ lacksRoom }) => lacksRoom);
    return short.map(({ primary }) => primary?.describe(problem) ?? problem);
  }

  /** Never rejects. */
  async run(): Promise<void> {
    const { life, lanes } = this;
    const runLanes = async (reindexes: boolean) =>
      (await Promise.all(lanes.map((lane) => lane.run(reindexes)))).includes(true);
    for (let hadWork = await runLanes(true); hadWork;) {
      // Another primary may lose its last moves while the registry's keeps the word that all is done.
      if (this.context.keys.isSpread) await life.pause(SAVED_MS);
      hadWork = await runLanes(false);
    }
    this.isDone = !life.ended;
  }

  stop(): void {
    this.life.end();
  }
}
