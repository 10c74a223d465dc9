import { type Bytes, toArgument, toBytes, toText } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { about, hasCode, show } from '../../core/errors.js';
import type { Primary } from '../../redis/primary.js';
import { type Consumer, HOLD_MS } from '../store.js';
import { mendMembers } from './audit.js';
import { timeOf } from './bucket-index.js';
import { isolate, runScript } from './bucket-scripts.js';
import type { Ledger } from './ledger.js';
import { decodeEntry, type StoredWork } from './records.js';
import { CLAIM, type Claimed, REMIND, TIDY } from './scripts.js';

const [OUTLIVED, NO_RECORD] = [1, 2];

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
  /** Rises whenever a claim has got somewhere. */
  progress = 0;
  private readonly groups: string[];

  constructor(
    private readonly ledger: Ledger,
    private readonly handler: DurableHandler,
    private readonly consumer: Consumer,
    private readonly watch: ClaimWatch | undefined,
  ) {
    this.groups = [handler.group];
  }

  /** Gives the bucket's next time, or NaN if it has failed: the members then come up again. */
  async take(bucket: number, members: Bytes[], takesLost = false): Promise<number> {
    const { ledger } = this;
    let next = NaN;
    const claim = async (batch: Bytes[], checksKeys = true): Promise<void> => {
      try {
        next = await this.claim(bucket, batch, checksKeys, takesLost);
      } catch (error) {
        await isolate(
          batch,
          error,
          (half) => claim(half),
          async ([member]) => {
            if (!checksKeys || member === undefined || !hasCode(error, 'REFUSED'))
              return ledger.failed(error);
            // The entry of a key that may not be read is delivered all the same.
            const key = show(toText(ledger.keys.toApp(member)));
            ledger.failed(about(`The key ${key} cannot be read`, error));
            await claim([member], false);
          },
        );
      }
    };
    await claim(members);
    return next;
  }

  private async claim(bucket: number, offered: Bytes[], checksKeys: boolean, takesLost: boolean) {
    const { ledger, groups, watch } = this;
    const { leaseMs, beforeMs } = this.handler;
    const isReminder = beforeMs > 0 && offered.length > 0;
    let rest = isReminder ? await this.remind(bucket, offered, checksKeys && !!watch) : offered;
    for (;;) {
      const [checked, others] = this.split(rest, checksKeys);
      const deleted = checked.filter((member) => watch?.isBeingDeleted(ledger.keys.toApp(member)));
      const ordered = deleted.length > 0 ? [...new Set([...deleted, ...checked])] : checked;
      const settings = [leaseMs, beforeMs, HOLD_MS, Number(takesLost), watch ? deleted.length : -1];
      const args = [...settings, ...others.map(toArgument)];
      const sentAt = performance.now();
      const call = { bucket, groups, keys: ordered.map(toArgument), args };
      const [next, isUntidy, ...results] = await runScript(ledger, CLAIM, call);
      const members = others.length > 0 ? ordered.concat(others) : ordered;
      this.hand(bucket, members, results, sentAt);
      const broken = members.filter((_, at) => results[at] === NO_RECORD);
      if (broken.length > 0) await mendMembers(ledger, groups[0], bucket, broken);
      rest = members.slice(results.length);
      if (rest.length > 0) continue;
      if (!isUntidy) return timeOf(next);
      const [after] = await runScript(ledger, TIDY, { bucket, groups, args: [beforeMs] });
      if (after !== next) this.progress++;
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
    const { ledger, groups } = this;
    const { keys, topology } = ledger;
    const args = [this.handler.beforeMs, HOLD_MS, Number(checksKeys), ...offered.map(toArgument)];
    const results = await runScript(ledger, REMIND, {
      bucket,
      groups,
      keys: known.map(toArgument),
      args,
    });
    const ready = results.filter((result) => Buffer.isBuffer(result)).map(toBytes);
    // Only the script can tell the key of an entry that is keyed by id.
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
    return [
      members.filter((m) => !keys.isKeyedById(m)),
      members.filter((m) => keys.isKeyedById(m)),
    ];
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
      const work = decodeEntry(
        keys,
        bucket,
        member,
        content,
        typeof copy === 'number' ? null : copy,
      );
      this.progress++;
      if (Array.isArray(result) && copy === undefined) return this.consumer.lost(work);
      if (watch && this.handler.beforeMs === 0) {
        if (work.fate === 'alive') work.inDoubt = watch.isInDoubt(primary, work.deadline);
        if (!keys.isKeyedById(member)) watch.claimed(primary, work.key, primary.clock.at(sentAt));
      }
      claimed.push(work);
    });
    // The script has taken the members that are keys first.
    claimed.sort((a, b) => a.deadline - b.deadline);
    if (claimed.length > 0) this.consumer.claimed(claimed, sentAt);
  }
}
