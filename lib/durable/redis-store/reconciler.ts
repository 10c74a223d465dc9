import { chunksOf } from '../../core/batcher.js';
import { type Bytes, toArgument } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import type { Argument } from '../../redis/command.js';
import type { Primary } from '../../redis/primary.js';
import { type Conflict, DECISIONS, type Ruling } from '../watch/decision.js';
import type { HeardExpiry } from '../watch/key-events.js';
import { runForEach } from './bucket-scripts.js';
import { readLargeHash } from './hashes.js';
import type { Ledger } from './ledger.js';
import { type Position, type Range, readRange } from './ranges.js';
import { encodeValue, type SentValue } from './records.js';
import type { RedisStore } from './redis-store.js';
import { RECONCILE, type Reconciliation } from './scripts.js';
import { mayHaveEvicted, type ServerFacts } from './servers.js';

const PAGE_SIZE = 1000;
const BUCKETS_AT_ONCE = 128;
const RESULTS = ['recorded', 'no-room-for-value', 'large-hash', 'no-room'] as const;
const SITUATIONS = Object.keys(DECISIONS) as Conflict['situation'][];
/** Room counts as free again only well below the level at which it ran out. */
const ROOM_MARGIN = 0.9;

/** A key to look at again. */
export interface KeyReading {
  key: Bytes;
  expiry?: HeardExpiry;
  /** If not, an entry that exists keeps its copy of the value. */
  readsValue: boolean;
  /** What the last reading has found, and what is to become of its entry. */
  conflict?: Conflict & { start: Buffer };
  ruling?: Ruling;
}

export interface Reconciled {
  result: (typeof RESULTS)[number];
  /** Absent if the key is missing, or has none. */
  deadline: number | undefined;
  /** What reading the value cost the server, as bytes; 0 if it was not read. */
  work: number;
  /** Whether an `expired` that no entry stands for could not be given one. */
  isExpiryLost: boolean;
}

type Finding =
  | Reconciled
  | { result: 'conflict'; conflict: KeyReading['conflict'] }
  | { result: 'failed'; error: unknown };

/** The ledger's side of one group's watching. */
export class Reconciler {
  private readonly ledger: Ledger;

  constructor(
    private readonly store: Pick<RedisStore, 'ledger' | 'migration'>,
    private readonly handler: DurableHandler,
  ) {
    this.ledger = store.ledger;
  }

  /** Brings entries into line with their keys. Gives a finding for each, and never rejects. */
  async reconcile(primary: Primary, readings: KeyReading[]): Promise<Finding[]> {
    // If it fails, so do the scripts.
    await this.ledger.budget.measure(primary).catch(() => undefined);
    return this.run(readings);
  }

  /** As `reconcile`, for a key whose finding was `large-hash`. */
  async reconcileLargeHash(key: Bytes): Promise<Finding> {
    try {
      const { value, bytes } = await readLargeHash(this.ledger, key, 0);
      const [finding] = await this.run([{ key, readsValue: true }], encodeValue(value));
      return Object.assign(finding, { work: bytes });
    } catch (error) {
      return { result: 'failed', error };
    }
  }

  /** Another process has given the key a deadline, no earlier than that. */
  wake(key: Bytes, time: number): void {
    const { index, keys } = this.ledger;
    void index.bringForward([this.handler.group], keys.bucketOf(key), time);
  }

  /** The primary's time since which it is known to have the key's slot; infinite if it has not. */
  ownedSince(key: Bytes, primary: Primary): number {
    const { topology, keys } = this.ledger;
    return primary.clock.latest(topology.ownedSince(keys.bucketOf(key), primary));
  }

  /** Walks the entries whose deadline is ahead, nearest first. Each step gives keys that may be missing. */
  async *findMissing(primary: Primary): AsyncGenerator<Bytes[]> {
    await this.store.migration.ended(Infinity);
    const now = () => Math.ceil(primary.clock.now());
    // What falls due meanwhile is left to the claims.
    yield* this.walk(primary, () => ({ part: 'due', min: now(), max: Infinity }));
    // A reminder that has fired leaves a record, which would keep the key's next one from firing.
    if (this.handler.beforeMs > 0) {
      yield* this.walk(primary, () => ({ part: 'fired', min: -Infinity, max: Infinity }));
    }
  }

  /** Makes Redis expire the keys of the entries that have fallen due since that time. */
  async touchOverdue(primary: Primary, since: number): Promise<void> {
    const [min, max] = [since, primary.clock.now()].map(Math.floor);
    const steps = this.walk(primary, () => ({ part: 'due', min, max }));
    while (!(await steps.next()).done);
  }

  async hasRoom(primary: Primary, what: 'copy' | 'deadline'): Promise<boolean> {
    const { budget } = this.ledger;
    await Promise.all([budget.measure(primary), budget.isFresh || budget.refresh()]);
    return budget.watchRoom(this.handler.group, primary, what, ROOM_MARGIN) > 0;
  }

  /** Whether a key may have been evicted unheard, on any primary: its slot may have moved since. */
  async mayHaveEvicted(): Promise<boolean> {
    const { topology, registry, servers } = this.ledger;
    const answers = topology.primaries.map(async (primary) => {
      const [checkpoint, facts] = await Promise.all([
        registry.readCheckpoint(this.handler.group, primary.id),
        servers.readOrRecall(primary),
      ]);
      return mayHaveEvicted(
        checkpoint ? (JSON.parse(checkpoint) as ServerFacts) : undefined,
        facts,
      );
    });
    return (await Promise.all(answers)).includes(true);
  }

  private async run(readings: KeyReading[], sent?: SentValue): Promise<Finding[]> {
    const { ledger } = this;
    const { keys, budget, registry } = ledger;
    const { group, beforeMs, value } = this.handler;
    const findings = new Map<KeyReading, Finding>();
    const keepsValue = value || registry.definitions.settingsOf(group).value;
    await runForEach(ledger, RECONCILE, readings, {
      bucketOf: ({ key }) => keys.bucketOf(key),
      callFor: async (batch, bucket) => {
        if (registry.refusal) throw registry.refusal;
        const names = batch.map(({ key }) => key);
        await ledger.bring([group], bucket, names);
        const args: Argument[] = [beforeMs, Number(keepsValue)];
        for (const level of ['copy', 'deadline', 'near'] as const) {
          args.push(budget.watchAllowance(group, bucket, level, readings.length / batch.length));
        }
        for (const { expiry, ruling, conflict, readsValue } of batch) {
          args.push(expiry?.since ?? 0, expiry?.lastAt ?? 0, expiry?.replacedAt ?? 0);
          args.push(ruling ?? '', conflict?.start ?? '');
          args.push(...(sent ?? [readsValue ? '' : '=', '']));
        }
        return { groups: [group], keys: names.map((key) => keys.user(key)), args };
      },
      done: (reading, reply) => findings.set(reading, toFinding(reply)),
      failed: (some, error) =>
        some.forEach((reading) => findings.set(reading, { result: 'failed', error })),
    });
    return readings.map((reading) => findings.get(reading)!);
  }

  private async *walk(primary: Primary, range: () => Range): AsyncGenerator<Bytes[]> {
    const { index, topology } = this.ledger;
    const times = [...(await index.list(this.handler.group, 0))];
    const holders = times.filter(
      ([bucket, at]) => topology.owner(bucket) === primary && at <= range().max,
    );
    let open = holders
      .sort(([, a], [, b]) => a - b)
      .map(([bucket]) => ({ bucket, last: undefined as Position | undefined }));
    while (open.length > 0) {
      const wave = open.slice(0, BUCKETS_AT_ONCE);
      const count = wave.length === 1 ? PAGE_SIZE : PAGE_SIZE / 10;
      const pages = await Promise.all(
        wave.map(({ bucket, last }) => this.checkPage(bucket, range(), last, count)),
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

function toFinding([result, deadline, detail, flag, start]: Reconciliation): Finding {
  if (result === 4) {
    const conflict = {
      situation: SITUATIONS[detail],
      deadline,
      isDelivered: flag === 1,
      start: start!,
    };
    return { result: 'conflict', conflict };
  }
  const known = deadline < 0 ? undefined : deadline;
  return { result: RESULTS[result], deadline: known, work: detail, isExpiryLost: flag === 1 };
}
