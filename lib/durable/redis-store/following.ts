import { chunksOf } from '../../core/batcher.js';
import { type Bytes, toArgument } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import { KeyspaceError } from '../../core/errors.js';
import type { Argument } from '../../redis/command.js';
import type { Connection } from '../../redis/connection.js';
import type { Primary } from '../../redis/primary.js';
import type { Conflict, Finding, Reading, Ruling, WatchStore } from '../watch/watch-store.js';
import { runForEach, type Send } from './bucket-scripts.js';
import { readLargeHash } from './hashes.js';
import type { Ledger } from './ledger.js';
import { type Position, type Range, readRange } from './ranges.js';
import { decodeStart, encodeValue, type SentValue } from './records.js';
import type { RedisStore } from './redis-store.js';
import { FOLLOW, type Followed, RULE } from './scripts.js';
import type { ServerFacts } from './servers.js';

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
  private readonly ledger: Ledger;

  constructor(
    private readonly store: Pick<RedisStore, 'ledger' | 'migration'>,
    private readonly handler: DurableHandler,
  ) {
    this.ledger = store.ledger;
  }

  async follow(primary: Primary, readings: Reading[]): Promise<Finding[]> {
    // If it fails, so do the scripts.
    await this.ledger.budget.measure(primary).catch(() => undefined);
    return this.run(readings);
  }

  async followLargeHash(key: Bytes): Promise<Finding> {
    try {
      const { value, bytes } = await readLargeHash(this.ledger, key, 0);
      const [finding] = await this.run(
        [{ key, since: undefined, readsValue: true }],
        encodeValue(value),
      );
      return Object.assign(finding, { work: bytes });
    } catch (error) {
      return { result: 'failed', error };
    }
  }

  async rule(rulings: Ruling[]): Promise<number> {
    const { keys, budget } = this.ledger;
    const { group, beforeMs } = this.handler;
    let dropped = 0;
    await runForEach(this.ledger, RULE, rulings, {
      bucketOf: ({ key }) => keys.bucketOf(key),
      callFor: (batch, bucket) => {
        const args: Argument[] = [beforeMs, budget.allowance(group, bucket)];
        for (const { conflict, entry, unrecordedSince } of batch) {
          args.push((conflict as StoredConflict).start, entry, unrecordedSince ?? '');
        }
        // The events behind a ruling say nothing about what another server has.
        const send: Send = (_, run) => run((batch[0].conflict as StoredConflict).connection);
        return { groups: [group], keys: batch.map(({ key }) => keys.user(key)), args, send };
      },
      done: (_, count) => (dropped += count),
    });
    return dropped;
  }

  async *findMissing(primary: Primary, min: number, max: number): AsyncGenerator<Bytes[]> {
    await this.store.migration.ended(Infinity);
    yield* this.walk(primary, { part: 'due', min, max });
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

  private async run(readings: Reading[], sent?: SentValue): Promise<Finding[]> {
    const { ledger } = this;
    const { keys, budget, registry, topology, index } = ledger;
    const { group, beforeMs, value } = this.handler;
    const findings = new Map<Reading, Finding>();
    const ranOn = new Map<number, { connection: Connection; primary: Primary }>();
    const keepsValue = value || registry.definitions.settingsOf(group).value;
    const send: Send = (bucket, run) =>
      topology.run(bucket, 0, (connection, primary) => {
        ranOn.set(bucket, { connection, primary });
        return run(connection);
      });
    await runForEach(ledger, FOLLOW, readings, {
      bucketOf: ({ key }) => keys.bucketOf(key),
      callFor: async (batch, bucket) => {
        if (registry.refusal) throw registry.refusal;
        await ledger.bring(
          [group],
          bucket,
          batch.map(({ key }) => key),
        );
        const args: Argument[] = [beforeMs, Number(keepsValue)];
        for (const level of ['copy', 'deadline', 'near'] as const) {
          args.push(budget.watchAllowance(group, bucket, level, readings.length / batch.length));
        }
        for (const { since, readsValue } of batch)
          args.push(since ?? '', ...(sent ?? [readsValue ? '' : '=', '']));
        return { groups: [group], keys: batch.map(({ key }) => keys.user(key)), args, send };
      },
      done: (reading, reply) => {
        const bucket = keys.bucketOf(reading.key);
        findings.set(reading, toFinding(reply, reply[4]!, ranOn.get(bucket)!));
        if (reply[1] !== -1)
          index.bringForward([group], bucket, Math.max(reply[1], 0)).catch(() => undefined);
      },
      failed: (some, error) =>
        some.forEach((reading) => findings.set(reading, { result: 'failed', error })),
    });
    return readings.map((reading) => findings.get(reading)!);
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
    const names = page.map(({ member }) => member).filter((member) => !keys.isKeyedById(member));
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
