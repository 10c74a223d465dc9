import Denque from 'denque';
import { TickBatcher } from '../../core/batcher.js';
import { type Bytes, toText } from '../../core/bytes.js';
import type { KeyWrite } from '../../core/durable.js';
import { about, hasCode, isReply, KeyspaceError, show } from '../../core/errors.js';
import { renewed } from '../../core/renewed.js';
import { Timeouts } from '../../core/timeouts.js';
import { markName } from '../../notifications/marks.js';
import type { Argument } from '../../redis/command.js';
import { ledgerFull, noGroupMatches } from '../group-errors.js';
import type { Target } from '../groups/definitions.js';
import { type BucketCall, isolate, runScript } from './bucket-scripts.js';
import { GRACE_MS, timedOut } from './buckets.js';
import { readLargeHash } from './hashes.js';
import type { Ledger } from './ledger.js';
import { SOON_MS } from './queue.js';
import { encodeValue, type SentValue } from './records.js';
import type { Registration } from './registration.js';
import { WRITE } from './scripts.js';

const [MIN_BATCH, MAX_BATCH] = [32, 256];
/** A Cluster's primaries share a batch, and each gets a write to its socket. */
const MIN_SPREAD_BATCH = 128;
const BATCH_BYTES = 256 * 1024;
/** Calls on their way to one primary. More wait in a queue, where they take less memory. */
const MAX_IN_FLIGHT = 2048;
const NO_VALUE: SentValue = ['', ''];

/** What write.lua answers for a call, if not its deadline. */
const [NO, FULL, NEEDS_VALUE] = [-1, -2, -3];

/** The calls for one primary. */
interface Lane {
  inFlight: number;
  queue: Denque<WriteCall>;
  /** When Redis last answered one, as `performance.now()` gives it. */
  answeredAt: number;
}

interface WriteCall {
  write: KeyWrite;
  bucket: number;
  lane: Lane;
  value: SentValue;
  /** Whether it has had to wait for other calls to make room. */
  wasQueued: boolean;
  /** Whether it may be on its way to Redis. */
  isSent: boolean;
  /** The next call for the same key. */
  next: WriteCall | undefined;
  resolve(deadline: number | undefined): void;
  reject(error: unknown): void;
}

/** Calls that share one script. */
interface Batch {
  bucket: number;
  targets: readonly Target[];
  /** The registry's revision, from which the targets are known. */
  revision: string;
  calls: WriteCall[];
  bytes: number;
}

/** Carries out the calls of `ExpiringKeys` in batches, and those for one key in their order. */
export class Writer {
  /** Per key that has a call under way, its latest call. */
  private latest = new Map<Bytes, WriteCall>();
  private readonly lanes = new WeakMap<object, Lane>();
  private readonly unanswered: Timeouts<WriteCall>;
  /** By whether the registry has to be read for them first. */
  private readonly batcher: TickBatcher<boolean, WriteCall>;

  constructor(
    private readonly ledger: Ledger,
    private readonly registration: Registration,
  ) {
    const least = ledger.keys.isSpread ? MIN_SPREAD_BATCH : MIN_BATCH;
    // Half of the open calls, so that Redis works on one batch while the app prepares the next.
    const limit = () => Math.min(Math.max(this.unanswered.items.size / 2, least), MAX_BATCH);
    this.batcher = new TickBatcher((mustRead, calls) => this.flush(calls, mustRead), limit);
    this.unanswered = new Timeouts(ledger.timeoutMs + GRACE_MS, (call) => this.timeOut(call));
  }

  write(write: KeyWrite): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      const bucket = this.ledger.keys.bucketOf(write.key);
      const condition: SentValue = write.ifValue === undefined ? NO_VALUE : ['?', write.ifValue];
      const value = isSet(write) ? encodeValue(write.value) : condition;
      const lane = this.laneOf(bucket);
      const call = {
        write,
        bucket,
        lane,
        value,
        wasQueued: false,
        isSent: false,
        next: undefined,
        resolve,
        reject,
      };
      this.unanswered.add(call);
      const before = this.latest.get(write.key);
      this.latest = renewed(this.latest).set(write.key, call);
      if (before) before.next = call;
      else this.admit(call);
    });
  }

  async flushed(): Promise<void> {
    while (this.latest.size > 0) await this.batcher.flushed();
  }

  private laneOf(bucket: number): Lane {
    const owner = this.ledger.topology.owner(bucket) ?? this;
    let lane = this.lanes.get(owner);
    if (!lane)
      this.lanes.set(owner, (lane = { inFlight: 0, queue: new Denque(), answeredAt: -Infinity }));
    return lane;
  }

  private admit(call: WriteCall): void {
    const { lane } = call;
    if (lane.inFlight >= MAX_IN_FLIGHT) {
      call.wasQueued = true;
      lane.queue.push(call);
    } else {
      lane.inFlight++;
      this.batcher.push(false, call);
    }
  }

  private async flush(calls: WriteCall[], mustRead: boolean): Promise<void> {
    const { registry, topology, buckets, index } = this.ledger;
    if (!mustRead && registry.isKnown && !registry.isFresh) await registry.renew();
    const isTrusted = !mustRead && this.registration.isPrepared;
    try {
      if (!isTrusted) await this.registration.prepare(this.timeLeft(calls));
    } catch (error) {
      return this.giveUp(calls, error);
    }
    const batches = this.batch(calls, !isTrusted);
    const sent = buckets.asUse(batches, () =>
      batches.map((batch) => this.send(batch, batch.calls)),
    );
    index.flush();
    for (const { connection } of topology.primaries) connection?.flush();
    await Promise.all(sent);
  }

  private batch(calls: WriteCall[], isJustRead: boolean): Batch[] {
    const { keys, registry } = this.ledger;
    const { definitions, revision = '' } = registry;
    const batches: Batch[] = [];
    const open = new Map<readonly Target[], Map<number, Batch>>();
    for (const call of calls) {
      // Its caller has been told that it failed.
      if (!this.unanswered.items.has(call)) {
        // Not at once: the call that takes its place may have timed out too, and so on.
        process.nextTick(() => this.end(call));
        continue;
      }
      const { write, bucket } = call;
      const isOwn = keys.isKeyedById(keys.namespace.toServer(write.key));
      const targets = isOwn ? [] : definitions.targetsOf(write.key);
      if (!targets.some(({ adds }) => adds || !isSet(write))) {
        // The group may have been registered since the last reading.
        if (isJustRead) this.end(call).reject(noGroupMatches(write.key, definitions.patterns()));
        else this.sendAgain([call], true);
        continue;
      }
      call.isSent = true;
      if (!open.has(targets)) open.set(targets, new Map());
      let batch = open.get(targets)!.get(bucket);
      if (!batch || batch.bytes > BATCH_BYTES) {
        batches.push((batch = { bucket, targets, revision, calls: [], bytes: 0 }));
        open.get(targets)!.set(bucket, batch);
      }
      batch.calls.push(call);
      batch.bytes += write.key.length + call.value[1].length;
    }
    // Out of memory, Redis lets a script that has written go on, so new keys must come first.
    for (const batch of batches)
      batch.calls.sort((a, b) => Number(isSet(b.write)) - Number(isSet(a.write)));
    return batches;
  }

  /** Never rejects. */
  private async send(batch: Batch, calls: WriteCall[]): Promise<void> {
    const { ledger } = this;
    const groups = batch.targets.map(({ group }) => group);
    const knowsRoom = ledger.budget.isFresh;
    let results: number[];
    try {
      const problem = ledger.servers.problemOf(ledger.topology.owner(batch.bucket));
      if (problem) throw problem;
      const moved = ledger.bring(
        groups,
        batch.bucket,
        calls.map(({ write }) => write.key),
      );
      if (moved) await moved;
      results = await runScript(ledger, WRITE, this.scriptCall(batch, groups, calls));
    } catch (error) {
      const isFull = isReply(error, 'OOM');
      const cause = isFull ? new KeyspaceError('REFUSED', 'Redis is out of memory (OOM)') : error;
      return isolate(
        calls,
        error,
        (half) => this.send(batch, half),
        (some) => this.giveUp(some, cause),
      );
    }
    calls[0].lane.answeredAt = performance.now();
    // Without any result, the registry has changed.
    if (results.length < calls.length)
      this.sendAgain(calls.slice(results.length), results.length === 0);
    const waits: Promise<void>[] = [];
    results.forEach((result, at) => {
      if (result === NEEDS_VALUE) waits.push(this.supplyValue(calls[at]));
      else if (result === FULL && !knowsRoom) waits.push(this.lookForRoom(calls[at]));
      else this.answer(calls[at], result);
    });
    if (waits.length > 0) await Promise.all(waits);
  }

  private scriptCall(
    { bucket, targets, revision }: Batch,
    groups: string[],
    calls: WriteCall[],
  ): BucketCall {
    const { keys, budget, buckets, topology } = this.ledger;
    const now = Math.max(Math.floor(topology.owner(bucket)?.clock.now() ?? 0), 0);
    let notBefore = Infinity;
    const names: Argument[] = [];
    const args: Argument[] = [keys.isCluster ? '' : revision, groups.length];
    for (const { group, beforeMs, adds, value, watch } of targets) {
      const modes = (adds ? 'a' : '') + (value ? 'v' : '') + (watch ? 'w' : '');
      args.push(budget.allowance(group, bucket), beforeMs, modes);
    }
    for (const { write, value } of calls) {
      const { key, action, time, isAbsolute, trace } = write;
      names.push(keys.user(key));
      if (action !== 'cancel' && action !== 'extend')
        notBefore = Math.min(notBefore, isAbsolute ? time : now + time);
      args.push(action, isAbsolute ? time : `+${time}`, value[0], value[1], trace);
    }
    if (!keys.isCluster) names.push(keys.registry);
    // The mark spares the workers from reading the keys again, and wakes them for a near deadline.
    const watching = targets.filter(({ adds, watch }) => adds && watch);
    const isSoon = watching.some(({ beforeMs }) => notBefore - beforeMs - now < SOON_MS);
    const mark = markName(
      keys.base(bucket),
      watching.map(({ group }) => group),
      isSoon ? notBefore : undefined,
    );
    return {
      bucket,
      groups,
      keys: names,
      args,
      mark,
      notBefore,
      send: buckets.writing(this.timeLeft(calls)),
    };
  }

  private answer(call: WriteCall, result: number): void {
    const { budget, topology } = this.ledger;
    if (result === FULL)
      return this.fail(call, ledgerFull(budget.limitOf(topology.owner(call.bucket))));
    this.end(call).resolve(result === NO ? undefined : result);
  }

  /** Other instances may have made room since this one last looked. */
  private async lookForRoom(call: WriteCall): Promise<void> {
    const { budget } = this.ledger;
    if (!budget.isFresh) await budget.refresh().catch(() => undefined);
    this.sendAgain([call]);
  }

  private async supplyValue(call: WriteCall): Promise<void> {
    try {
      const { value } = await readLargeHash(this.ledger, call.write.key, this.timeLeft([call]));
      call.value = encodeValue(value);
      this.sendAgain([call]);
    } catch (error) {
      this.fail(call, error);
    }
  }

  private sendAgain(calls: WriteCall[], mustRead = false): void {
    for (const call of calls) {
      call.isSent = false;
      this.batcher.push(mustRead, call);
    }
  }

  /** A call that was sent keeps its key's later calls waiting until Redis answers or hangs up. */
  private timeOut(call: WriteCall): void {
    const { timeoutMs } = this.ledger;
    // It has waited for the app's own calls, and not for Redis.
    if (call.wasQueued && performance.now() - call.lane.answeredAt < timeoutMs / 2) {
      return this.unanswered.add(call);
    }
    call.reject(
      failureOf(call, timedOut(call.isSent ? 'OUTCOME_UNKNOWN' : 'UNAVAILABLE', timeoutMs)),
    );
  }

  /** For how long the oldest of the calls may still wait. */
  private timeLeft(calls: WriteCall[]): number {
    const now = performance.now();
    let first = now;
    for (const call of calls) first = Math.min(first, this.unanswered.items.get(call) ?? -Infinity);
    return Math.max(first + this.ledger.timeoutMs - now, 0);
  }

  /** Fails the calls, but for those that may still wait for a connection. */
  private giveUp(calls: WriteCall[], error: unknown): void {
    const isOutage = hasCode(error, 'UNAVAILABLE') && this.timeLeft(calls) <= 0;
    for (const call of calls) {
      if (isOutage && this.timeLeft([call]) > 0) this.sendAgain([call]);
      else this.fail(call, error);
    }
  }

  private fail(call: WriteCall, error: unknown): void {
    this.end(call).reject(failureOf(call, error));
  }

  private end(call: WriteCall): WriteCall {
    const { lane, next } = call;
    this.unanswered.items.delete(call);
    lane.inFlight--;
    if (!lane.queue.isEmpty()) this.admit(lane.queue.shift()!);
    if (next) this.admit(next);
    else this.latest.delete(call.write.key);
    return call;
  }
}

function isSet({ action }: KeyWrite): boolean {
  return action === 'set' || action === 'setIfAbsent';
}

function failureOf({ write: { action, key } }: WriteCall, error: unknown): KeyspaceError {
  const what = hasCode(error, 'OUTCOME_UNKNOWN')
    ? ': outcome unknown, it may have taken effect'
    : ' failed';
  return about(`ExpiringKeys.${action}(${show(toText(key))})${what}`, error);
}
