import { type Bytes, toArgument, toBytes, toText } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { about, hasCode, show } from '../../core/errors.js';
import type { Argument } from '../../redis/command.js';
import { type Consumer, HOLD_MS } from '../store.js';
import { mendMembers } from './audit.js';
import { timeOf } from './bucket-index.js';
import { isolate, runScript } from './bucket-scripts.js';
import type { ClaimWatcher, Ledger } from './ledger.js';
import { decodeEntry, type StoredWork } from './records.js';
import { CLAIM, type Claimed, REMIND, TIDY } from './scripts.js';
import type { Settlements } from './settlements.js';

const [OUTLIVED, NO_RECORD] = [1, 2];

/** Leases a bucket's due members to one group's worker. */
export class Claims {
  /** Rises whenever a claim has got somewhere. */
  progress = 0;
  private readonly groups: string[];

  constructor(
    private readonly ledger: Ledger,
    private readonly handler: DurableHandler,
    private readonly consumer: Consumer,
    private readonly settlements: Settlements,
  ) {
    this.groups = [handler.group];
  }

  /** Gives the bucket's next time, or NaN if it has failed: the members then come up again. */
  take(bucket: number, members: Bytes[], takesLost = false, checksKeys = true): Promise<number> {
    const { ledger } = this;
    return this.claim(bucket, members, checksKeys, takesLost).catch(async (error: unknown) => {
      let next = NaN;
      const again = async (batch: Bytes[], checks: boolean) => {
        const time = await this.take(bucket, batch, takesLost, checks);
        if (!Number.isNaN(time)) next = time;
      };
      await isolate(
        members,
        error,
        (half) => again(half, true),
        async ([member]) => {
          if (!checksKeys || member === undefined || !hasCode(error, 'REFUSED'))
            return ledger.failed(error);
          // The entry of a key that may not be read is delivered all the same.
          const key = show(toText(ledger.keys.toApp(member)));
          ledger.failed(about(`The key ${key} cannot be read`, error));
          await again([member], false);
        },
      );
      return next;
    });
  }

  private async claim(bucket: number, offered: Bytes[], checksKeys: boolean, takesLost: boolean) {
    const { ledger, groups } = this;
    const { leaseMs, beforeMs, watch } = this.handler;
    const isReminder = beforeMs > 0 && offered.length > 0;
    let rest = isReminder ? await this.remind(bucket, offered, checksKeys && watch) : offered;
    let [next, isUntidy] = [0, 0];
    do {
      const [checked, others] = this.split(rest, checksKeys);
      const members = others.length > 0 ? checked.concat(others) : checked;
      const args: Argument[] = [leaseMs, beforeMs, HOLD_MS, Number(takesLost), Number(watch)];
      for (const member of others) args.push(toArgument(member));
      const call = { bucket, groups, keys: checked.map(toArgument), args };
      const backlog = this.watcherOf(bucket)?.backlog;
      const release = backlog?.holdForClaim(checked.map((key) => ledger.keys.toApp(key)));
      const sentAt = performance.now();
      try {
        const reply = await runScript(ledger, CLAIM, call);
        const results = reply.slice(2) as Claimed[];
        [next, isUntidy] = reply;
        rest = members.slice(results.length);
        await this.hand(bucket, members, results, sentAt);
      } finally {
        release?.();
      }
    } while (rest.length > 0);
    if (!isUntidy) return timeOf(next);
    const [after] = await runScript(ledger, TIDY, { bucket, groups, args: [beforeMs] });
    if (after !== next) this.progress++;
    return timeOf(after);
  }

  private watcherOf(bucket: number): ClaimWatcher | undefined {
    return this.ledger.watcherOf(this.handler.group, bucket);
  }

  /** Gives the members under which the reminders can be claimed. */
  private async remind(
    bucket: number,
    offered: Bytes[],
    checksKeys: boolean,
    known = this.split(offered, checksKeys)[0],
  ): Promise<Bytes[]> {
    const { ledger, groups } = this;
    const { keys } = ledger;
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
      if (result[0] === OUTLIVED) this.watcherOf(bucket)?.recheck(keys.toApp(key));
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

  private async hand(bucket: number, members: Bytes[], results: Claimed[], sentAt: number) {
    const { ledger } = this;
    const { keys } = ledger;
    let claimed: StoredWork[] = [];
    results.forEach((result, at) => {
      const member = members[at];
      if (result === OUTLIVED) this.watcherOf(bucket)?.recheck(keys.toApp(member));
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
      if (Array.isArray(result) && copy === undefined) this.consumer.lost(work);
      else claimed.push(work);
    });
    if (this.handler.watch && this.handler.beforeMs === 0)
      claimed = await this.judge(bucket, claimed);
    // The script has taken the members that are keys first.
    claimed.sort((a, b) => a.deadline - b.deadline);
    if (claimed.length > 0) this.consumer.claimed(claimed, sentAt);
    const broken = members.filter((_, at) => results[at] === NO_RECORD);
    if (broken.length > 0) await mendMembers(ledger, this.handler.group, bucket, broken);
  }

  /** Work is in doubt unless somebody has heard its key go. Gives all that was not deleted in time. */
  private async judge(bucket: number, claimed: StoredWork[]): Promise<StoredWork[]> {
    const open = claimed.filter(({ fate }) => fate === 'alive');
    const watcher = this.watcherOf(bucket);
    if (!watcher) for (const work of open) work.inDoubt = true;
    for (const work of (await watcher?.judge(open)) ?? [])
      this.settlements.add(work, { next: 'done' });
    return claimed.filter(({ isSettled }) => !isSettled);
  }
}
