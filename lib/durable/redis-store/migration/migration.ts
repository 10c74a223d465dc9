import { randomUUID } from 'node:crypto';
import { groupBy } from '../../../core/batcher.js';
import type { Bytes } from '../../../core/bytes.js';
import { inFreshContext } from '../../../core/context.js';
import { asUnsent, ignoreRefusal, KeyspaceError } from '../../../core/errors.js';
import { MAX_TIMER_MS } from '../../../core/timings.js';
import { forEachBucket } from '../buckets.js';
import type { Ledger } from '../ledger.js';
import { UPGRADE } from '../scripts.js';
import { readUsedMemory } from '../servers.js';
import { moveFromFormat1, oldIndex, oldSizes } from './format-1.js';
import { moveAll } from './moves.js';

/** With `appendfsync everysec`, a crash of Redis undoes no write that is older than this. */
const SAVED_MS = 2000;
/** Format 2 can take this much more memory than format 1. */
const MAX_GROWTH = 0.5;
/** A small ledger is migrated even on a server that is always full, as one that evicts is. */
const NEGLIGIBLE_BYTES = 128 * 1024;

/**
 * Turns a ledger of format 1 into format 2 while it is in use. Any number of instances may do so at
 * once, since only the script that deletes an original stores its entry.
 */
export class Migration {
  private running: Promise<void> | undefined;

  constructor(
    private readonly ledger: Ledger,
    /** Whoever has moved a bucket may have died before it told the index. */
    private readonly done: () => void,
  ) {}

  /** Whether some entries may still be in format 1, by the last reading of the registry. */
  get isUnderWay(): boolean {
    const { registry } = this.ledger;
    return registry.isOutdated || registry.isMigrating;
  }

  /** Begins the migration, or takes part in it. From here on the old release refuses the ledger. */
  async open(timeoutMs: number): Promise<void> {
    const { registry } = this.ledger;
    if (registry.isOutdated) {
      await this.checkRoom();
      await this.upgrade('begin', timeoutMs);
    }
    if (registry.isMigrating) this.running ??= inFreshContext(() => this.run());
  }

  /** Moves those keys' entries ahead of the rest. */
  async bring(groups: readonly string[], bucket: number, keys: Bytes[]): Promise<void> {
    const moves = groups.map(async (group) => {
      const steps = moveFromFormat1(this.ledger, group, bucket, keys);
      while (!(await steps.next()).done);
    });
    await Promise.all(moves).catch(asUnsent);
  }

  /** Resolves when all entries have been moved, and rejects if that takes too long. */
  async ended(timeoutMs: number): Promise<void> {
    const { registry, topology } = this.ledger;
    if (this.running) await topology.life.within(Math.min(timeoutMs, MAX_TIMER_MS), this.running);
    if (!this.isUnderWay) return;
    const start = 'an instance of this release that has a durable group';
    if (registry.isOutdated) {
      const message = `The ledger is still in format 1, and was left untouched. To migrate it, start ${start}`;
      throw new KeyspaceError('MISCONFIGURED', message);
    }
    const message = `The ledger is being migrated from format 1. Try again later; it needs ${start}`;
    throw new KeyspaceError('UNAVAILABLE', message);
  }

  private async run(): Promise<void> {
    const { ledger } = this;
    const { keys, registry, status, topology } = ledger;
    status.log('Migrating the ledger of durable groups from format 1');
    while (registry.isMigrating && !registry.refusal && !topology.life.ended) {
      try {
        const move = (group: string, bucket: number) => moveFromFormat1(ledger, group, bucket);
        if (!(await moveAll(ledger, keys.allBuckets(), move))) await this.upgrade('end', 0);
        // Another primary may lose its last moves while the registry's keeps the word that all is done.
        else if (keys.isSpread) await topology.life.pause(SAVED_MS);
      } catch (error) {
        ledger.failed(error);
        await topology.life.pause(SAVED_MS / 4);
      }
    }
    if (!this.isUnderWay) status.log('The ledger of durable groups is migrated');
    this.running = undefined;
    this.done();
  }

  private async upgrade(step: 'begin' | 'end', timeoutMs: number): Promise<void> {
    const { keys, buckets, registry } = this.ledger;
    const indexed = keys.isCluster && step === 'end' ? registry.definitions.groups : [];
    const declared = [keys.registry, ...indexed.map((group) => oldIndex(keys, group))];
    const args = [randomUUID(), step];
    await buckets.read(keys.registrySlot, (to) => UPGRADE.run(to, declared, args), timeoutMs);
    await registry.read(timeoutMs);
  }

  /** Throws, while the old release still works, if a primary could run out of memory. */
  private async checkRoom(): Promise<void> {
    const { keys, buckets, servers, topology } = this.ledger;
    for (const [primary, own] of groupBy(keys.allBuckets(), (bucket) => topology.owner(bucket))) {
      const maxmemory = servers.factsOf(primary)?.maxmemory;
      if (!maxmemory) continue;
      let needed = 0;
      await forEachBucket(own, async (bucket) => {
        const read = buckets.read(bucket, (to) =>
          to.send<string | null>('hget', [oldSizes(keys, bucket), '*']),
        );
        // Another instance may have begun, and put its fence there.
        const size = Number((await read.catch(ignoreRefusal)) ?? 0);
        needed += Math.ceil(size * MAX_GROWTH);
      });
      const free = maxmemory - (await buckets.read(own[0], readUsedMemory));
      if (needed <= Math.max(free, NEGLIGIBLE_BYTES)) continue;
      const problem = `the ledger's migration from format 1 needs ${needed} bytes of free memory, and there are ${Math.max(free, 0)}`;
      const fix = 'Raise maxmemory, or free some memory; the ledger was left untouched';
      throw primary!.describe(new KeyspaceError('MISCONFIGURED', `${problem}. ${fix}`));
    }
  }
}
