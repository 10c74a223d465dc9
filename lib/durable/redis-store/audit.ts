import { chunksOf } from '../../core/batcher.js';
import { type Bytes, toArgument } from '../../core/bytes.js';
import type { Lifetime } from '../../core/lifetime.js';
import { timings } from '../../core/timings.js';
import { runScript } from './bucket-scripts.js';
import { PARTS } from './keys.js';
import type { Ledger } from './ledger.js';
import { membersOf } from './ranges.js';
import { AUDIT, MEND, RECOUNT } from './scripts.js';

/** A Cluster has 16,384 buckets, so its audit is rarer. */
const SPREAD_AUDIT_MS = 600_000;
const WAVE = 256;
const REST_MS = 25;
const PAGE_SIZE = 128;

/**
 * Finds the breaches of the ledger's invariants that no script meets, and has them mended. It looks
 * at each bucket's counts, and walks only those in which they disagree.
 */
export class Audit {
  private auditedAt = -Infinity;
  /** Buckets in which a script has met a breach. There may be more. */
  private readonly suspects = new Set<number>();
  private untilNextRound: Lifetime | undefined;

  constructor(private readonly ledger: Ledger) {}

  /** Something may have been lost, in that bucket or anywhere. */
  request(bucket?: number): void {
    if (bucket === undefined) this.auditedAt = -Infinity;
    else this.suspects.add(bucket);
    this.untilNextRound?.end();
  }

  /** Audits those groups for as long as `life` lasts. */
  async run(groups: string[], life: Lifetime): Promise<void> {
    const { ledger } = this;
    const intervalMs = ledger.keys.isSpread ? SPREAD_AUDIT_MS : timings.check;
    const timeLeft = () => this.auditedAt + intervalMs - performance.now();
    while (!life.ended) {
      try {
        for (const bucket of Array.from(this.suspects)) {
          for (const group of groups) await this.check(group, bucket, undefined, life);
          await this.recount(bucket, life);
          this.suspects.delete(bucket);
        }
        if (timeLeft() <= 0) await this.checkAll(groups, life);
      } catch (error) {
        ledger.failed(error);
        await life.pause(timings.patience);
      }
      await life.pause(REST_MS);
      const pause = (this.untilNextRound = life.child());
      if (this.suspects.size === 0) await pause.pause(timeLeft());
      pause.end();
    }
  }

  private async checkAll(groups: string[], life: Lifetime): Promise<void> {
    const { keys, index } = this.ledger;
    const listed = await Promise.all(groups.map((group) => index.list(group, 0)));
    // A request meanwhile has it start over.
    const startedAt = (this.auditedAt = performance.now());
    const checkBucket = async (bucket: number) => {
      const unlisted = groups.filter((_, at) => !listed[at].has(bucket));
      const hasUnlisted = unlisted.length > 0 && (await this.hasAny(unlisted, bucket));
      const checks = groups.map(async (group, at) => {
        const time = listed[at].get(bucket);
        if (time !== undefined || hasUnlisted) await this.check(group, bucket, time, life);
      });
      await Promise.all(checks);
    };
    for (const wave of chunksOf(keys.allBuckets(), WAVE)) {
      if (life.ended || this.auditedAt !== startedAt) return;
      const waveAt = performance.now();
      // A bucket that cannot tell just now, as while its slot moves, is asked again later.
      const checks = wave.map((bucket) =>
        checkBucket(bucket).catch(() => this.suspects.add(bucket)),
      );
      // One primary that has stopped answering must not keep the others' buckets waiting.
      await life.within(10 * REST_MS, Promise.all(checks));
      // A wave takes longer while there is other work, such as a backlog, which comes first.
      await life.pause(Math.min(4 * (performance.now() - waveAt), 10 * REST_MS));
    }
  }

  private async hasAny(groups: string[], bucket: number): Promise<boolean> {
    const { keys, buckets } = this.ledger;
    const names = keys.declared(bucket, groups);
    return (await buckets.background(bucket, (to) => to.send<number>('exists', names))) > 0;
  }

  /** `listedAt` is the bucket's time on the index, if it is known to be there. */
  private async check(group: string, bucket: number, listedAt: number | undefined, life: Lifetime) {
    const { ledger } = this;
    const call = { bucket, groups: [group], args: [ledger.registry.beforeMsOf(group)] };
    const [agrees, next, hasStrayCopies] = await runScript(ledger, AUDIT, call);
    if (next >= 0 && next < (listedAt ?? Infinity))
      await ledger.index.bringForward([group], bucket, next);
    if (!agrees) await this.walk(group, bucket, life);
    if (hasStrayCopies && !(await this.hasRecords(bucket))) this.suspects.add(bucket);
  }

  private async hasRecords(bucket: number): Promise<boolean> {
    const { keys, buckets, registry } = this.ledger;
    const names = registry.definitions.groups.map((group) => keys.part(bucket, group, 'records'));
    return (await buckets.background(bucket, (to) => to.send<number>('exists', names))) > 0;
  }

  /** Has every member of the group's keys mended. */
  private async walk(group: string, bucket: number, life: Lifetime): Promise<void> {
    const { ledger } = this;
    const base = ledger.keys.base(bucket);
    // Tombstones have no record, but the fired reminders do.
    const parts = PARTS.filter((part) => part !== 'fired' || ledger.registry.beforeMsOf(group) > 0);
    for (const part of parts) {
      for await (const page of membersOf(ledger, group, bucket, part, PAGE_SIZE)) {
        const isId = (member: Bytes) => part === 'aside' && !ledger.keys.isKeyedById(member);
        const startedAt = performance.now();
        await mendMembers(
          ledger,
          group,
          bucket,
          page.map((member) => (isId(member) ? base + member : member)),
        );
        await life.pause(performance.now() - startedAt);
        if (life.ended) return;
      }
    }
  }

  /** Copies belong to all groups, so it goes by a fresh list of them. */
  private async recount(bucket: number, life: Lifetime): Promise<void> {
    const { ledger } = this;
    let cursor = '0';
    do {
      await ledger.registry.refresh(0);
      const { groups } = ledger.registry.definitions;
      if (!ledger.registry.hasOwn) return;
      cursor = String((await runScript(ledger, RECOUNT, { bucket, groups, args: [cursor] }))[0]);
    } while (cursor !== '0' && !life.ended);
  }
}

export async function mendMembers(ledger: Ledger, group: string, bucket: number, members: Bytes[]) {
  const args = [ledger.registry.beforeMsOf(group), ...members.map(toArgument)];
  await runScript(ledger, MEND, { bucket, groups: [group], args });
}
