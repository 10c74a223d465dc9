import { Gatherer } from '../../core/batcher.js';
import { type Bytes, toText } from '../../core/bytes.js';
import { inFreshContext } from '../../core/context.js';
import type { KeyWrite } from '../../core/durable.js';
import { about, hasCode, isOutOfMemory, KeyspaceError, show } from '../../core/errors.js';
import { ledgerFull, noGroupMatches } from '../../core/group-errors.js';
import { MAX_TIMER_MS } from '../../core/validation.js';
import type { Target } from '../groups/definitions.js';
import { GRACE_MS, runBatch, timedOut } from './buckets.js';
import { readLargeHash } from './hashes.js';
import type { Ledger } from './ledger.js';
import { encodeValue, type SentValue } from './records.js';
import { type Destination, FULL, NEEDS_VALUE, NO, runWriteScript } from './write-script.js';

const [MIN_BATCH, MAX_BATCH] = [32, 256];
/** A Cluster's primaries share a batch, and each gets a write to its socket. */
const MIN_SPREAD_BATCH = 128;
const BATCH_BYTES = 256 * 1024;
const NO_VALUE: SentValue = ['', ''];

interface Call {
  write: KeyWrite;
  value: SentValue;
  giveUpAt: number;
  /** Its groups, while it may be on its way to Redis. */
  targets: readonly Target[] | undefined;
  /** The next call for the same key. */
  next: Call | undefined;
  resolve(deadline: number | undefined): void;
  reject(error: unknown): void;
}

/** Calls that share one script. */
interface Batch extends Destination {
  calls: Call[];
  bytes: number;
}

/** What a write owes to the watching of a group. */
export interface WriteWatch {
  /** The write is about to be sent, and leaves nothing for the watcher to do. */
  expect(write: KeyWrite): void;
  /** It has not taken place after all, or may not have. */
  withdraw(write: KeyWrite): void;
}

export interface WriterHooks {
  isPrepared(): boolean;
  /** Rejects unless the registry has been read, and has this app's groups. */
  prepare(timeoutMs: number): Promise<void>;
  watchOf(group: string): WriteWatch | undefined;
}

/** Carries out the calls of `ExpiringKeys` in batches, and those for one key in their order. */
export class Writer {
  /** Per key that has a call under way, its latest call. */
  private readonly latest = new Map<Bytes, Call>();
  /** Oldest first, so that one timer serves all their time-outs. */
  private readonly unanswered = new Set<Call>();
  private hasTimer = false;
  /** By whether the registry has to be read for them first. */
  private readonly gatherer: Gatherer<boolean, Call>;
  /** The registry's revision that was last found to have this app's groups. */
  private preparedFor: string | undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly hooks: WriterHooks,
  ) {
    const least = ledger.keys.isSpread ? MIN_SPREAD_BATCH : MIN_BATCH;
    // Half of the open calls, so that Redis works on one batch while the app prepares the next.
    const limit = () => Math.min(Math.max(this.unanswered.size / 2, least), MAX_BATCH);
    this.gatherer = new Gatherer((mustRead, calls) => this.flush(calls, mustRead), limit);
  }

  write(write: KeyWrite): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      const value = isSet(write) ? encodeValue(write.value) : NO_VALUE;
      const giveUpAt = performance.now() + this.ledger.timeoutMs;
      const call = { write, value, giveUpAt, targets: undefined, next: undefined, resolve, reject };
      this.unanswered.add(call);
      if (!this.hasTimer) this.failOverdueIn(this.ledger.timeoutMs + GRACE_MS);
      const before = this.latest.get(write.key);
      this.latest.set(write.key, call);
      if (before) before.next = call;
      else this.gatherer.push(false, call);
    });
  }

  async flushed(): Promise<void> {
    while (this.latest.size > 0) await this.gatherer.flushed();
  }

  private async flush(calls: Call[], mustRead: boolean): Promise<void> {
    const { registry, topology, buckets } = this.ledger;
    if (!mustRead && registry.isKnown && !registry.isFresh) await registry.renew();
    if (registry.revision !== this.preparedFor && this.hooks.isPrepared()) {
      this.preparedFor = registry.revision;
    }
    const isTrusted = !mustRead && registry.isKnown && registry.revision === this.preparedFor;
    if (!isTrusted) {
      try {
        await this.hooks.prepare(timeLeft(calls));
        this.preparedFor = registry.revision;
      } catch (error) {
        return this.giveUp(calls, error);
      }
    }
    const batches = this.batch(calls, !isTrusted);
    const sent = buckets.asUse(batches, () => batches.map((batch) => this.send(batch)));
    for (const { connection } of topology.primaries) connection?.flush();
    await Promise.all(sent);
  }

  private batch(calls: Call[], isJustRead: boolean): Batch[] {
    const { keys, registry } = this.ledger;
    const { definitions, revision = '' } = registry;
    const batches: Batch[] = [];
    const open = new Map<readonly Target[], { groups: string[]; byBucket: Map<number, Batch> }>();
    for (const call of calls) {
      // Its caller has been told that it failed.
      if (!this.unanswered.has(call)) {
        this.end(call);
        continue;
      }
      const { key } = call.write;
      const targets = keys.isAside(keys.namespace.toServer(key)) ? [] : definitions.targetsOf(key);
      if (!targets.some(({ adds }) => adds || !isSet(call.write))) {
        // The group may have been registered since the last reading.
        if (isJustRead) this.end(call).reject(noGroupMatches(toText(key), definitions.patterns));
        else this.sendAgain([call], true);
        continue;
      }
      call.targets = targets;
      for (const { group, adds } of targets)
        if (adds) this.hooks.watchOf(group)?.expect(call.write);

      const bucket = keys.bucketOf(key);
      if (!open.has(targets)) {
        open.set(targets, {
          groups: Array.from(targets, ({ group }) => group),
          byBucket: new Map(),
        });
      }
      const { groups, byBucket } = open.get(targets)!;
      let batch = byBucket.get(bucket);
      if (!batch || batch.bytes > BATCH_BYTES) {
        batches.push((batch = { bucket, targets, groups, revision, calls: [], bytes: 0 }));
        byBucket.set(bucket, batch);
      }
      batch.calls.push(call);
      batch.bytes += key.length + call.value[1].length;
    }
    return batches;
  }

  private send(batch: Batch): Promise<unknown> {
    return runBatch(
      // Out of memory, Redis lets a script that has written go on, so new keys must come first.
      batch.calls.sort((a, b) => Number(isSet(b.write)) - Number(isSet(a.write))),
      (calls) => this.run(batch, calls),
      (calls, error) => {
        // The script may have added work, so a worker has to look.
        const groups = hasCode(error, 'OUTCOME_UNKNOWN') ? batch.groups : [];
        for (const group of groups) void this.ledger.index.note(group, batch.bucket, 0);
        const isFull = hasCode(error, 'REFUSED') && isOutOfMemory(error);
        this.giveUp(
          calls,
          isFull ? new KeyspaceError('REFUSED', 'Redis is out of memory (OOM)') : error,
        );
      },
    );
  }

  private async run(batch: Batch, calls: Call[]): Promise<void> {
    const { ledger } = this;
    const { bucket, groups } = batch;
    const problem = ledger.servers.problemOf(ledger.topology.owner(bucket));
    if (problem) throw problem;
    if (ledger.migration.isUnderWay) {
      const names = calls.map(({ write }) => write.key);
      await ledger.migration.bring(groups, bucket, names, timeLeft(calls));
    }
    const knowsRoom = ledger.budget.isFresh;
    const results = await runWriteScript(ledger, batch, calls, timeLeft(calls));
    if (results.length === 0) return this.sendAgain(calls, true);
    for (const group of groups) ledger.budget.record(group, bucket, results.shift()!);
    if (results.length < calls.length) this.sendAgain(calls.slice(results.length));

    const earliest = earliestOf(calls, results);
    const isIndexed = earliest === Infinity || (await this.note(batch, earliest)) !== undefined;
    const waits: Promise<void>[] = [];
    results.forEach((result, at) => {
      if (result === NEEDS_VALUE) waits.push(this.supplyValue(calls[at]));
      else if (result === FULL && !knowsRoom) waits.push(this.lookForRoom(calls[at]));
      else this.answer(calls[at], result, isIndexed, bucket);
    });
    if (waits.length > 0) await Promise.all(waits);
  }

  /** Gives nothing if a group's index has not been reached. */
  private note({ bucket, groups }: Batch, time: number): Promise<unknown> {
    const { index } = this.ledger;
    if (groups.length === 1) return index.note(groups[0], bucket, time);
    const homes = Promise.all(groups.map((group) => index.note(group, bucket, time)));
    return homes.then((all) => (all.includes(undefined) ? undefined : all));
  }

  private answer(call: Call, result: number, isIndexed: boolean, bucket: number): void {
    const { budget, topology } = this.ledger;
    if (result === FULL) {
      this.fail(call, ledgerFull(budget.limitOf(topology.owner(bucket))));
    } else if (!isIndexed && result !== NO && call.write.action !== 'cancel') {
      this.fail(call, new KeyspaceError('OUTCOME_UNKNOWN', 'the index is out of reach'));
    } else {
      if (result === NO) this.withdraw(call);
      this.end(call).resolve(result === NO ? undefined : result);
    }
  }

  /** Other instances may have made room since this one last looked. */
  private async lookForRoom(call: Call): Promise<void> {
    const { budget } = this.ledger;
    if (!budget.isFresh) await budget.refresh().catch(() => undefined);
    this.sendAgain([call]);
  }

  private async supplyValue(call: Call): Promise<void> {
    try {
      const { value } = await readLargeHash(this.ledger, call.write.key, timeLeft([call]));
      call.value = encodeValue(value);
      this.sendAgain([call]);
    } catch (error) {
      this.fail(call, error);
    }
  }

  private sendAgain(calls: Call[], mustRead = false): void {
    for (const call of calls) {
      this.withdraw(call);
      this.gatherer.push(mustRead, call);
    }
  }

  private withdraw(call: Call): void {
    for (const { group } of call.targets ?? []) this.hooks.watchOf(group)?.withdraw(call.write);
    call.targets = undefined;
  }

  /** A call that was sent keeps its key's later calls waiting until Redis answers or hangs up. */
  private failOverdue(): void {
    const now = performance.now();
    for (const call of this.unanswered) {
      const left = call.giveUpAt + GRACE_MS - now;
      if (left > 0) return this.failOverdueIn(left);
      this.unanswered.delete(call);
      const code = call.targets ? 'OUTCOME_UNKNOWN' : 'UNAVAILABLE';
      call.reject(failureOf(call, timedOut(code, this.ledger.timeoutMs)));
    }
    this.hasTimer = false;
  }

  private failOverdueIn(ms: number): void {
    this.hasTimer = true;
    const start = () => setTimeout(() => this.failOverdue(), Math.min(ms, MAX_TIMER_MS));
    inFreshContext(start).unref();
  }

  /** Fails the calls, but for those that may still wait for a connection. */
  private giveUp(calls: Call[], error: unknown): void {
    const now = performance.now();
    const isOutage = hasCode(error, 'UNAVAILABLE') && timeLeft(calls) <= 0;
    for (const call of calls) {
      if (isOutage && call.giveUpAt > now) this.sendAgain([call]);
      else this.fail(call, error);
    }
  }

  private fail(call: Call, error: unknown): void {
    this.withdraw(call);
    this.end(call).reject(failureOf(call, error));
  }

  private end(call: Call): Call {
    this.unanswered.delete(call);
    if (call.next) this.gatherer.push(false, call.next);
    else this.latest.delete(call.write.key);
    return call;
  }
}

function isSet({ action }: KeyWrite): boolean {
  return action === 'set' || action === 'setIfAbsent';
}

function failureOf({ write: { action, key } }: Call, error: unknown): KeyspaceError {
  const what = hasCode(error, 'OUTCOME_UNKNOWN')
    ? ': outcome unknown, it may have taken effect'
    : ' failed';
  return about(`ExpiringKeys.${action}(${show(toText(key))})${what}`, error);
}

/** The first deadline that the calls have set. */
function earliestOf(calls: Call[], results: number[]): number {
  const sets = (result: number, at: number) => result >= 0 && calls[at].write.action !== 'cancel';
  return results.reduce(
    (first, result, at) => (sets(result, at) ? Math.min(first, result) : first),
    Infinity,
  );
}

function timeLeft(calls: Call[]): number {
  return (
    calls.reduce((first, { giveUpAt }) => Math.min(first, giveUpAt), Infinity) - performance.now()
  );
}
