import { chunksOf, groupBy } from '../../core/batcher.js';
import { type Bytes, toArgument } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { KeyspaceError } from '../../core/errors.js';
import type { Argument } from '../../redis/command.js';
import type { Connection } from '../../redis/connection.js';
import type { Primary } from '../../redis/primary.js';
import {
  type Conflict,
  type Finding,
  NEAR_MS,
  type Reading,
  type Ruling,
  type WatchStore,
} from '../watch/watch-store.js';
import { runBatch } from './buckets.js';
import { readLargeHash } from './hashes.js';
import type { Ledger } from './ledger.js';
import { type Position, type Range, readRange } from './ranges.js';
import { createNonce, decodeStart, encodeValue, type SentValue } from './records.js';
import { FOLLOW, type Followed, RULE } from './scripts.js';
import type { ServerFacts } from './servers.js';

const BATCH_SIZE = 128;
const PAGE_SIZE = 1000;
const BUCKETS_AT_ONCE = 128;
const RESULTS = ['followed', 'no-room-for-value', 'large-hash', 'no-room'] as const;
/** Room counts as free again only well below the level at which it ran out. */
const ROOM_MARGIN = 0.9;

interface StoredConflict extends Conflict {
  start: Buffer;
  connection: Connection;
}

/** The ledger's side of one group's watching. */
export class Following implements WatchStore {
  constructor(
    private readonly ledger: Ledger,
    private readonly handler: DurableHandler,
  ) {}

  async follow(primary: Primary, readings: Reading[]): Promise<Finding[]> {
    const { keys, budget } = this.ledger;
    // If it fails, so do the scripts.
    await budget.measure(primary).catch(() => undefined);
    const findings = new Map<Reading, Finding>();
    const byBucket = groupBy(readings, ({ key }) => keys.bucketOf(key));
    const run = (bucket: number, batch: Reading[]) =>
      runBatch(
        batch,
        (some) => this.run(bucket, some, byBucket.size, findings),
        (some, error) => {
          for (const reading of some) findings.set(reading, { result: 'failed', error });
        },
      );
    await Promise.all(
      [...byBucket].flatMap(([bucket, all]) =>
        chunksOf(all, BATCH_SIZE).map((batch) => run(bucket, batch)),
      ),
    );
    return readings.map((reading) => findings.get(reading)!);
  }

  async followLargeHash(key: Bytes): Promise<Finding> {
    const reading = { key, since: undefined, readsValue: true };
    const findings = new Map<Reading, Finding>();
    try {
      const { value, bytes } = await readLargeHash(this.ledger, key, 0);
      await this.run(this.ledger.keys.bucketOf(key), [reading], 1, findings, encodeValue(value));
      return Object.assign(findings.get(reading)!, { work: bytes });
    } catch (error) {
      return { result: 'failed', error };
    }
  }

  async rule(rulings: Ruling[]): Promise<number> {
    const { ledger } = this;
    const { keys, budget } = ledger;
    const { group, beforeMs } = this.handler;
    let dropped = 0;
    const run = async (bucket: number, batch: Ruling[]) => {
      const declared = keys.declared(bucket, [group]);
      const args: Argument[] = [createNonce(bucket), beforeMs, budget.allowance(group, bucket)];
      for (const { key, conflict, entry, unrecordedSince } of batch) {
        declared.push(keys.user(key));
        args.push((conflict as StoredConflict).start, entry, unrecordedSince ?? '');
      }
      // The events behind a ruling say nothing about what another server has.
      const { connection } = batch[0].conflict as StoredConflict;
      const [size, count] = await RULE.run(connection, declared, args).finally(() => {
        const addsWork = batch.some((r) => r.entry !== 'cancel' || r.unrecordedSince !== undefined);
        if (addsWork) void ledger.index.note(group, bucket, 0);
      });
      budget.record(group, bucket, size);
      dropped += count;
    };
    const byBucket = groupBy(rulings, ({ key }) => keys.bucketOf(key));
    await Promise.all(
      [...byBucket].flatMap(([bucket, all]) =>
        chunksOf(all, BATCH_SIZE).map((batch) => run(bucket, batch)),
      ),
    );
    return dropped;
  }

  async *findMissing(primary: Primary, min: number, max: number): AsyncGenerator<Bytes[]> {
    for await (const span of this.ledger.migration.spans(min, max)) {
      yield* this.walk(primary, { part: 'due', ...span });
    }
    // A reminder that has fired leaves a record, which would keep the key's next one from firing.
    if (this.handler.beforeMs > 0 && max === Infinity) {
      yield* this.walk(primary, { part: 'fired', min: -Infinity, max });
    }
  }

  async hasRoom(primary: Primary, what: 'copy' | 'deadline'): Promise<boolean> {
    const { budget } = this.ledger;
    await Promise.all([budget.measure(primary), budget.isFresh || budget.refresh()]);
    return budget.watchRoom(this.handler.group, primary, what, ROOM_MARGIN) > 0;
  }

  async readFacts(primary: Primary): Promise<ServerFacts> {
    if (!primary.connection) throw new KeyspaceError('UNAVAILABLE', 'not connected');
    return this.ledger.servers.read(primary, primary.connection);
  }

  async readCheckpoint(primary: Primary): Promise<ServerFacts | undefined> {
    const json = await this.ledger.registry.readCheckpoint(this.handler.group, primary.id);
    return json === null ? undefined : (JSON.parse(json) as ServerFacts);
  }

  saveCheckpoint(primary: Primary, facts: ServerFacts): Promise<void> {
    return this.ledger.registry.saveCheckpoint(
      this.handler.group,
      primary.id,
      JSON.stringify(facts),
    );
  }

  private async run(
    bucket: number,
    readings: Reading[],
    scripts: number,
    findings: Map<Reading, Finding>,
    sent?: SentValue,
  ): Promise<void> {
    const { ledger } = this;
    const { keys, budget, registry, topology } = ledger;
    const { group, beforeMs, value } = this.handler;
    if (registry.refusal) throw registry.refusal;
    if (ledger.migration.isUnderWay) {
      const names = readings.map(({ key }) => key);
      await ledger.migration.bring([group], bucket, names, 0);
    }
    const keepsValue = value || registry.definitions.settingsOf(group).value;
    const declared = keys.declared(bucket, [group]);
    const args: Argument[] = [createNonce(bucket), beforeMs, Number(keepsValue)];
    for (const level of ['copy', 'deadline', 'near'] as const) {
      args.push(budget.watchAllowance(group, bucket, level, scripts));
    }
    args.push(NEAR_MS);
    for (const { key, since, readsValue } of readings) {
      declared.push(keys.user(key));
      args.push(since ?? '', ...(sent ?? [readsValue ? '' : '=', '']));
    }
    let ranOn!: { connection: Connection; primary: Primary };
    const [size, now, ...replies] = await topology.run(bucket, 0, (connection, primary) => {
      ranOn = { connection, primary };
      return FOLLOW.run(connection, declared, args);
    });
    budget.record(group, bucket, size);

    let earliest = Infinity;
    replies.forEach((reply, at) => {
      findings.set(readings[at], toFinding(reply, now, ranOn));
      if (reply[1] >= 0) earliest = Math.min(earliest, reply[1]);
      // The key is gone, so its entry may be due, and this worker may not know of it.
      else if (reply[1] === -2 && !topology.isCluster) earliest = 0;
    });
    if (earliest < Infinity) void ledger.index.note(group, bucket, earliest);
    const rest = readings.slice(replies.length);
    if (rest.length > 0) await this.run(bucket, rest, scripts, findings);
  }

  private async *walk(primary: Primary, range: Range): AsyncGenerator<Bytes[]> {
    const { index, topology } = this.ledger;
    const times = [...(await index.list(this.handler.group, 0))];
    const holders = times.filter(
      ([bucket, at]) => topology.owner(bucket) === primary && at <= range.max,
    );
    let open = holders
      .sort(([, a], [, b]) => a - b)
      .map(([bucket]) => ({ bucket, last: undefined as Position | undefined }));
    while (open.length > 0) {
      const wave = open.slice(0, BUCKETS_AT_ONCE);
      const count = wave.length === 1 ? PAGE_SIZE : PAGE_SIZE / 10;
      const pages = await Promise.all(
        wave.map(({ bucket, last }) => this.checkPage(bucket, range, last, count)),
      );
      const unfinished = wave.flatMap(({ bucket }, at) =>
        pages[at].last ? [{ bucket, last: pages[at].last }] : [],
      );
      open = [...open.slice(wave.length), ...unfinished];
      yield pages.flatMap(({ suspects }) => suspects);
    }
  }

  /** Gives the page's keys if any of them is missing, and where the next page begins. */
  private async checkPage(
    bucket: number,
    range: Range,
    after: Position | undefined,
    count: number,
  ): Promise<{ suspects: Bytes[]; last: Position | undefined }> {
    const { keys, buckets } = this.ledger;
    const page = await readRange(this.ledger, this.handler.group, bucket, range, after, count, 0);
    const names = page.map(({ member }) => member).filter((member) => !keys.isAside(member));
    const areThere = (some: Bytes[]) =>
      buckets
        .read(bucket, (to) => to.send<number>('exists', some.map(toArgument)), 0)
        .then(
          (found) => found === some.length,
          () => false,
        );
    const parts = names.length === 0 || (await areThere(names)) ? [] : chunksOf(names, 32);
    const suspects = await Promise.all(
      parts.map(async (some) => ((await areThere(some)) ? [] : some)),
    );
    return {
      suspects: suspects.flat().map((name) => keys.toApp(name)),
      last: page.length === count ? page.at(-1) : undefined,
    };
  }
}

function toFinding(
  [code, deadline, detail, start]: Followed,
  now: number,
  ranOn: { connection: Connection; primary: Primary },
): Finding {
  if (!start)
    return { result: RESULTS[code], deadline: deadline < 0 ? undefined : deadline, work: detail };
  const record = start.length > 0 ? decodeStart(start) : undefined;
  const conflict: StoredConflict = {
    isAlive: deadline !== -2,
    entry: record && {
      fate: record.fate,
      isPast: record.deadline < now && record.deadline !== deadline,
    },
    isUnaccounted: detail === 1,
    primary: ranOn.primary,
    connection: ranOn.connection,
    start,
  };
  return { result: 'conflict', conflict };
}
