import { toBuffer, toText } from '../core/bytes.js';
import type { DeadLetter, DeadLetterPage, GroupAdmin, GroupStats } from '../core/durable.js';
import { KeyspaceError, show } from '../core/errors.js';
import { groupInUse, noSuchGroup } from '../core/group-errors.js';
import { forEachBucket, type Ledger } from './ledger.js';
import { bucketOfId, decodeDeliveries } from './records.js';
import { DEAD_LETTERS, type DeadLetterAction, REMOVE, STATS } from './scripts/admin.js';

const PAGE_SIZE = 256;

/** Bounds of dead letters' names, as `ZRANGEBYLEX` takes them. */
type Range = [min: string, max: string];

/** Looks into and tidies groups, whichever app they belong to. */
export class Admin implements GroupAdmin {
  constructor(
    private readonly ledger: Ledger,
    private readonly patienceMs: number,
  ) {}

  async list(): Promise<string[]> {
    await this.ledger.registry.read(this.patienceMs);
    return [...this.ledger.registry.versions.keys()].sort();
  }

  async stats(group: string): Promise<GroupStats> {
    return this.count(group, await this.bucketsOf(group), this.patienceMs);
  }

  async count(group: string, buckets: number[], patienceMs: number): Promise<GroupStats> {
    const stats = { scheduled: 0, due: 0, running: 0, dead: 0 };
    await forEachBucket(buckets, async (bucket) => {
      const call = { bucket, groups: [group], patienceMs, isRepeatable: true };
      const [scheduled, due, running, dead] = (await this.ledger.run(STATS, call)).result;
      stats.scheduled += scheduled;
      stats.due += due;
      stats.running += running;
      stats.dead += dead;
    });
    return stats;
  }

  async deadLetters(group: string, limit: number, cursor?: string): Promise<DeadLetterPage> {
    const start = cursor === undefined ? -1 : bucketOfId(cursor.slice(1));
    if (start === undefined) {
      const message = `cursor must come from the previous page; received ${show(cursor)}`;
      throw new KeyspaceError('INVALID_INPUT', message);
    }
    const items: DeadLetter[] = [];
    let last = cursor;
    for (const bucket of (await this.bucketsOf(group)).sort((a, b) => a - b)) {
      for (let min = bucket === start ? `(${cursor}` : '-'; bucket >= start; min = `(${last}`) {
        // With the page full, one more tells whether another page follows.
        const room = Math.min(Math.max(limit - items.length, 1), PAGE_SIZE);
        const [count, name, blob] = await this.act('read', group, bucket, [min, '+'], room);
        if (count === 0) break;
        if (items.length === limit) return { items, cursor: last };
        items.push(...this.decode(blob));
        last = name.toString();
      }
    }
    return { items };
  }

  replay(group: string, id?: string): Promise<number> {
    return this.actOnAll('replay', group, id);
  }

  discard(group: string, id?: string): Promise<number> {
    return this.actOnAll('discard', group, id);
  }

  /** Queues again the dead letters that had no matching pattern, since one may have come back. */
  async replayUnmatched(group: string): Promise<void> {
    await this.actOnRange('replay', group, await this.bucketsOf(group), ['[u', '+']);
  }

  async remove(group: string): Promise<boolean> {
    const { ledger, patienceMs } = this;
    await ledger.registry.read(patienceMs);
    if (ledger.registry.isAttended(group)) throw groupInUse(group);
    let existed = await ledger.registry.unregister(group, patienceMs);
    await forEachBucket(ledger.layout.allBuckets(), async (bucket) => {
      const call = { bucket, groups: [group], patienceMs, isRepeatable: true };
      if ((await ledger.run(REMOVE, call)).result > 0) existed = true;
    });
    return existed;
  }

  private async bucketsOf(group: string): Promise<number[]> {
    const known = await this.list();
    if (!known.includes(group)) throw noSuchGroup(group, known);
    return this.ledger.schedule.buckets(group, this.patienceMs);
  }

  private async actOnAll(action: DeadLetterAction, group: string, id?: string): Promise<number> {
    const buckets = await this.bucketsOf(group);
    if (id === undefined) return this.actOnRange(action, group, buckets, ['-', '+']);
    const holders = buckets.filter((bucket) => bucket === bucketOfId(id));
    const named = (name: string) => this.actOnRange(action, group, holders, [name, name]);
    return (await named(`[f${id}`)) + (await named(`[u${id}`));
  }

  /** Moves forward only, so that a letter that dies again at once is not met twice. */
  private async actOnRange(
    action: DeadLetterAction,
    group: string,
    buckets: number[],
    range: Range,
  ) {
    let total = 0;
    await forEachBucket(buckets, async (bucket) => {
      for (let [min, max] = range; ;) {
        const [count, last] = await this.act(action, group, bucket, [min, max], PAGE_SIZE);
        if (count === 0) return;
        total += count;
        min = `(${last.toString()}`;
      }
    });
    await this.ledger.schedule.isSaved(this.patienceMs);
    return total;
  }

  private async act(
    action: DeadLetterAction,
    group: string,
    bucket: number,
    range: Range,
    limit: number,
  ) {
    const outcome = await this.ledger.run(DEAD_LETTERS, {
      bucket,
      groups: [group],
      args: [action, ...range, limit],
      patienceMs: this.patienceMs,
      isRepeatable: action === 'read',
    });
    if (outcome.changed) this.ledger.announceWork(outcome);
    return outcome.result;
  }

  private decode(blob: Buffer): DeadLetter[] {
    const stored = decodeDeliveries(blob, this.ledger.layout.namespace.keyPrefix.length);
    return stored.map(({ id, key, deadline, value, attempt, error }) => ({
      id,
      key: toText(key),
      keyBuffer: toBuffer(key),
      expiredAt: new Date(deadline),
      value,
      attempts: attempt,
      error,
    }));
  }
}
