import { type Bytes, toArgument, toBytes, toText } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { about, hasCode, show } from '../../core/errors.js';
import type { Primary } from '../../redis/primary.js';
import { type Consumer, HOLD_MS } from '../store.js';
import { timeOf } from './bucket-index.js';
import { runBatch } from './buckets.js';
import type { Ledger } from './ledger.js';
import { decodeEntry, type StoredWork } from './records.js';
import { CLAIM, type Claimed, REMIND, TIDY } from './scripts.js';

const OUTLIVED = 1;

/** What a claim needs from the watching of its group. */
export interface ClaimWatch {
  /** Resolves when the primary's events up to now have been heard, or it takes too long. */
  heardAll(primary: Primary): Promise<void>;
  /** Whether a deletion of the key was heard, and may not have reached the ledger. */
  isBeingDeleted(key: Bytes): boolean;
  /** Whether a deletion before that deadline could have gone unheard. */
  isInDoubt(primary: Primary, deadline: number): boolean;
  /** The key is not as its entry says. */
  recheck(primary: Primary, key: Bytes): void;
  /** The expiry is taken care of, at about that time of the primary's. */
  claimed(primary: Primary, key: Bytes, time: number): void;
}

/** Leases a bucket's due members to one group's worker. */
export class Claims {
  constructor(
    private readonly ledger: Ledger,
    private readonly handler: DurableHandler,
    private readonly consumer: Consumer,
    private readonly watch: ClaimWatch | undefined,
  ) {}

  /** Gives the bucket's next time, or NaN if it has failed: the members then come up again. */
  async take(bucket: number, members: Bytes[], takesLost = false): Promise<number> {
    let next = NaN;
    const claim = async (batch: Bytes[], checksKeys: boolean) => {
      next = await this.claim(bucket, batch, checksKeys, takesLost);
    };
    await runBatch(
      members,
      (batch) => claim(batch, true),
      async ([member], error) => {
        const isKey = member !== undefined && hasCode(error, 'REFUSED');
        if (!isKey) return this.ledger.failed(error);
        // The entry of a key that may not be read is delivered all the same.
        const key = show(toText(this.ledger.keys.toApp(member)));
        this.ledger.failed(about(`The key ${key} cannot be read`, error));
        await claim([member], false).catch((again: unknown) => this.ledger.failed(again));
      },
    );
    return next;
  }

  private async claim(bucket: number, offered: Bytes[], checksKeys: boolean, takesLost: boolean) {
    const { keys, buckets, budget } = this.ledger;
    const { group, leaseMs, beforeMs } = this.handler;
    const isReminder = beforeMs > 0 && offered.length > 0;
    let rest = isReminder
      ? await this.remind(bucket, offered, checksKeys && !!this.watch)
      : offered;
    for (;;) {
      const [checked, others] = this.split(rest, checksKeys);
      const deleted = checked.filter((member) => this.watch?.isBeingDeleted(keys.toApp(member)));
      const ordered = deleted.length > 0 ? [...new Set([...deleted, ...checked])] : checked;
      const declared = keys.declared(bucket, [group]).concat(ordered.map(toArgument));
      const args = [
        leaseMs,
        beforeMs,
        HOLD_MS,
        Number(takesLost),
        this.watch ? deleted.length : -1,
      ];
      const sentAt = performance.now();
      const [next, isUntidy, ...results] = await buckets.run(bucket, CLAIM, declared, [
        ...args,
        ...others.map(toArgument),
      ]);
      const members = others.length > 0 ? ordered.concat(others) : ordered;
      this.hand(bucket, members, results, sentAt);
      rest = members.slice(results.length);
      if (rest.length > 0) continue;
      if (!isUntidy) return timeOf(next);
      const [size, after] = await buckets.run(bucket, TIDY, keys.declared(bucket, [group]), [
        beforeMs,
      ]);
      budget.record(group, bucket, size);
      return timeOf(after);
    }
  }

  /** Gives the members under which the reminders can be claimed. */
  private async remind(
    bucket: number,
    offered: Bytes[],
    checksKeys: boolean,
    known = this.split(offered, checksKeys)[0],
  ): Promise<Bytes[]> {
    const { keys, buckets, budget, topology } = this.ledger;
    const { group, beforeMs } = this.handler;
    const declared = keys.declared(bucket, [group]).concat(known.map(toArgument));
    const args = [beforeMs, HOLD_MS, Number(checksKeys), ...offered.map(toArgument)];
    const [size, ...results] = await buckets.run(bucket, REMIND, declared, args);
    budget.record(group, bucket, size);
    const ready = results.filter((result) => Buffer.isBuffer(result)).map(toBytes);
    // Only the script can tell the key of an entry that is set aside.
    const again = new Map<Bytes, Bytes>();
    results.forEach((result, at) => {
      if (!Array.isArray(result)) return;
      const key = toBytes(result[1]);
      if (result[0] === OUTLIVED) this.watch?.recheck(topology.owner(bucket)!, keys.toApp(key));
      else again.set(offered[at], key);
    });
    if (again.size === 0) return ready;
    return ready.concat(await this.remind(bucket, [...again.keys()], true, [...again.values()]));
  }

  /** The members whose key the script is to look at, and the others. */
  private split(members: Bytes[], checksKeys: boolean): [checked: Bytes[], others: Bytes[]] {
    if (!checksKeys) return [[], members];
    const { keys } = this.ledger;
    return [members.filter((m) => !keys.isAside(m)), members.filter((m) => keys.isAside(m))];
  }

  private hand(bucket: number, members: Bytes[], results: Claimed[], sentAt: number): void {
    const { keys, topology } = this.ledger;
    const primary = topology.owner(bucket);
    const watch = primary && this.watch;
    const claimed: StoredWork[] = [];
    results.forEach((result, at) => {
      const member = members[at];
      if (result === OUTLIVED) watch?.recheck(primary!, keys.toApp(member));
      if (typeof result === 'number') return;
      const [content, copy] = Array.isArray(result) ? result : [result];
      const work = decodeEntry(keys, bucket, member, content, copy);
      if (Array.isArray(result) && !copy) return this.consumer.lost(work);
      if (watch && this.handler.beforeMs === 0) {
        if (work.fate === 'alive') work.inDoubt = watch.isInDoubt(primary, work.deadline);
        if (!keys.isAside(member)) watch.claimed(primary, work.key, primary.clock.at(sentAt));
      }
      claimed.push(work);
    });
    // The script has taken the members that are keys first.
    claimed.sort((a, b) => a.deadline - b.deadline);
    if (claimed.length > 0) this.consumer.claimed(claimed, sentAt);
  }
}
