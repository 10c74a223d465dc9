import type { Bytes } from '../core/bytes.js';
import { REMOVALS } from '../core/event-types.js';
import { Lanes } from '../core/batcher.js';
import type { Connection } from '../redis/connection.js';
import type { Lifetime } from '../core/lifetime.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import type { Primary } from '../redis/primary.js';
import { Echoes } from './echoes.js';
import type { BucketCall, BucketOutcome, Ledger } from './ledger.js';
import { ADOPT, type AdoptResult, type Verdict } from './scripts/adopt.js';
import { readStorageFacts } from './storage-facts.js';

const BATCH_SIZE = 256;
const MAX_HINTS = 1_000_000;
const RETRY_MS = 100;
const DELETIONS = new Set(['del', 'rename_from', 'move_from']);

/** Why a key has to be read again. */
interface Hint {
  key: Bytes;
  /** The key's latest event, and the connection that brought it. */
  type?: string;
  source?: Connection;
  /** If an `expired` awaits its reading: a server time before which it cannot have happened. */
  expiredSince: number;
  isQueued: boolean;
}

/** A hint as one script call sees it. */
interface Reading {
  hint: Hint;
  since: number;
  /** The record that the script had doubts about. */
  id?: string;
  verdict?: Verdict;
}

export interface AdoptionContext {
  ledger: Ledger;
  life: Lifetime;
  /** Resolves once the group is registered. */
  ready: Promise<void>;
  subscriberOf(primary: Primary): Connection | undefined;
}

/** Follows what other clients do to one group's keys. An event only prompts a fresh read. */
export class Adoption {
  /** Whether keys were passed over, for lack of room here or in the ledger. */
  hasSkipped = false;
  readonly echoes: Echoes;
  private readonly hints = new Map<Bytes, Hint>();
  private readonly lanes = new Lanes<number, Hint>(BATCH_SIZE, (bucket, hints) =>
    this.flush(bucket, hints),
  );

  constructor(
    readonly group: string,
    private readonly context: AdoptionContext,
  ) {
    this.echoes = new Echoes(context.life);
  }

  hear({ connection, primary }: NodeSubscriber, type: string, key: Bytes): void {
    if (this.echoes.take(type, key) && !this.hints.has(key)) return;
    const hint = this.recheck(key);
    if (!hint || !connection) return;
    hint.type = type;
    hint.source = connection;
    if (type !== 'expired') return;
    const since = Math.floor(primary.clock.at(connection.confirmedAt)) - 1;
    hint.expiredSince = Math.min(hint.expiredSince, since);
  }

  recheck(key: Bytes): Hint | undefined {
    let hint = this.hints.get(key);
    if (!hint && this.hints.size >= MAX_HINTS) {
      this.hasSkipped = true;
      return undefined;
    }
    if (!hint) {
      hint = { key, type: undefined, source: undefined, expiredSince: Infinity, isQueued: false };
      this.hints.set(key, hint);
    }
    if (!hint.isQueued) this.lanes.push(this.context.ledger.layout.bucketOf(key), hint);
    hint.isQueued = true;
    return hint;
  }

  /** Whether a deletion of the key was heard and has not reached the ledger yet. */
  isBeingDeleted(key: Bytes): boolean {
    return this.hints.size > 0 && DELETIONS.has(this.hints.get(key)?.type ?? '');
  }

  flushed(): Promise<void> {
    return this.lanes.flushed();
  }

  private async flush(bucket: number, hints: Hint[]): Promise<void> {
    const { ledger, life, ready } = this.context;
    await ready;
    let readings = hints.map((hint): Reading => {
      hint.isQueued = false;
      return { hint, since: takeExpiry(hint) };
    });
    while (readings.length > 0 && !life.ended) {
      try {
        const outcome = await ledger.run(ADOPT, this.callFor(bucket, readings));
        const doubted = this.absorb(outcome, readings);
        const unresolved = doubted.length > 0 ? await this.resolve(doubted, outcome) : [];
        readings = [...unresolved, ...readings.slice(outcome.result[0])];
      } catch (error) {
        ledger.failed(error);
        await life.pause(RETRY_MS);
      }
    }
    for (const hint of hints) if (!hint.isQueued) this.hints.delete(hint.key);
  }

  /**
   * Once all events up to the first read have arrived, a key's latest event tells what happened to
   * it. Returns the readings that are still open.
   */
  private async resolve(doubted: Reading[], first: BucketOutcome<unknown>): Promise<Reading[]> {
    const { bucket, primary, connection } = first;
    const subscriber = this.context.subscriberOf(primary);
    const isCaughtUp = await subscriber?.ping().then(
      () => true,
      () => false,
    );
    // A `del` from another node may only mean that the key has moved, or expired on a successor.
    const isExplained = ({ type, source }: Hint) =>
      isCaughtUp === true && source === subscriber && REMOVALS.has(type!);
    const needsFacts = isCaughtUp && !doubted.every(({ hint }) => isExplained(hint));
    const mayEvict = !needsFacts || (await readStorageFacts(connection)).mayEvict;

    const judged = doubted.map((reading): Reading => {
      const { hint } = reading;
      reading.since = Math.min(reading.since, takeExpiry(hint));
      if (isExplained(hint)) {
        const verdict = DELETIONS.has(hint.type!) ? 'deleted' : (hint.type as Verdict);
        return { ...reading, verdict };
      }
      const isUnheard = !mayEvict && !hint.isQueued && reading.since === Infinity;
      return { ...reading, verdict: isUnheard ? 'unheard' : 'unknown' };
    });
    const call = this.callFor(bucket, judged);
    const outcome = await this.context.ledger.runOn(ADOPT, call, primary, connection);
    const open = [...this.absorb(outcome, judged), ...judged.slice(outcome.result[0])];
    return open.map(({ hint, since }) => ({ hint, since }));
  }

  private callFor(bucket: number, readings: Reading[]): BucketCall {
    const { budget, layout, registry } = this.context.ledger;
    const hints = readings.map(({ since, verdict, id }) => {
      if (since === Infinity && !verdict) return '';
      return `${since === Infinity ? -1 : since} ${verdict ? `${verdict} ${id}` : ' '}`;
    });
    return {
      bucket,
      groups: [this.group],
      keys: readings.map(({ hint }) => layout.namespace.toServer(hint.key)),
      args: [budget.allowance(bucket), Number(registry.wants(this.group, 'value')), ...hints],
    };
  }

  /** Returns the readings that raised a doubt. */
  private absorb(outcome: BucketOutcome<AdoptResult>, readings: Reading[]): Reading[] {
    const [, isFull, doubts] = outcome.result;
    this.context.ledger.announceWork(outcome);
    if (isFull) this.hasSkipped = true;
    return doubts.map(([index, id]) => Object.assign(readings[index], { id: id.toString() }));
  }
}

function takeExpiry(hint: Hint): number {
  const since = hint.expiredSince;
  hint.expiredSince = Infinity;
  return since;
}
