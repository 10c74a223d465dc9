import Denque from 'denque';
import { type Bytes, toBytes } from '../core/bytes.js';
import type { DurableHandler } from '../core/durable.js';
import { matchAny } from '../core/pattern.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Ledger } from './ledger.js';
import { HOLD_MS, OFFER } from './scripts/offer.js';

/** Events announce new work to a group that watches; polling only backs them up. */
const POLL_MS = { watching: 1000, blind: 200 };

/** Members of one bucket that were due when Redis named them. */
export interface Offer {
  bucket: number;
  members: Bytes[];
}

/** Learns of a group's due members, on time and ahead of the worker's need. */
export class Offers {
  /** Members on offer here. */
  size = 0;
  private readonly queue = new Denque<Offer>();
  /** On the server's clock, when the ledger next has work. */
  private dueAt = Infinity;
  private isPollDue = true;
  private isFetching = false;
  private passedOverAt = -Infinity;
  private timer: NodeJS.Timeout | undefined;
  private timerFor = Infinity;

  constructor(
    private readonly handler: DurableHandler,
    private readonly ledger: Ledger,
    private readonly life: Lifetime,
    /** There are new offers, or it is time to fetch some. */
    private readonly changed: () => void,
  ) {
    const poll = setInterval(
      () => {
        this.isPollDue = true;
        changed();
      },
      POLL_MS[handler.watch ? 'watching' : 'blind'],
    );
    ledger.wakers.set(handler.group, (time) => this.expect(time));
    life.onEnd(() => {
      clearInterval(poll);
      clearTimeout(this.timer);
    });
  }

  /** Takes up to `limit` members, all of one bucket. There must be some. */
  shift(limit: number): Offer {
    const first = this.queue.peekFront()!;
    const members = first.members.splice(0, limit);
    if (first.members.length === 0) this.queue.shift();
    this.size -= members.length;
    return { bucket: first.bucket, members };
  }

  unshift(offer: Offer): void {
    if (offer.members.length > 0) this.queue.unshift(offer);
    this.size += offer.members.length;
  }

  /** Asks Redis for up to `limit` more, if any can be due. A poll also does the housekeeping. */
  fetch(limit: number): void {
    if (this.isFetching) return;
    if (!this.isPollDue && (limit <= 0 || this.dueAt >= Math.floor(this.now()))) return;
    this.isFetching = true;
    this.isPollDue = false;
    this.dueAt = Infinity;
    void this.ledger.schedule
      .visitDue(this.handler.group, Math.max(limit, 0), (bucket, share) =>
        this.visit(bucket, share),
      )
      .then((next) => this.expect(next + this.courtesy()), this.ledger.failed)
      .finally(() => {
        this.isFetching = false;
        this.changed();
      });
  }

  private now(): number {
    return this.ledger.registry.now();
  }

  /** A delay, or the instance nearest to Redis would renew its hold on the others' keys for ever. */
  private courtesy(): number {
    const isHolding = performance.now() - this.passedOverAt < HOLD_MS;
    return isHolding ? Math.ceil((Math.random() * HOLD_MS) / 2) : 0;
  }

  private expect(time: number): void {
    this.dueAt = Math.min(this.dueAt, time);
    // A deadline has passed only once the server's millisecond is beyond it.
    const wait = this.dueAt + 1 - this.now();
    if (wait <= 0) return this.changed();
    if (wait > 2 * POLL_MS.watching || this.dueAt === this.timerFor || this.life.ended) return;
    clearTimeout(this.timer);
    this.timerFor = this.dueAt;
    this.timer = setTimeout(() => {
      this.timerFor = Infinity;
      this.expect(Infinity);
    }, Math.ceil(wait));
  }

  private async visit(bucket: number, limit: number): Promise<number> {
    const { group, attempts } = this.handler;
    const call = { bucket, groups: [group], args: [limit, attempts] };
    const { result, next } = await this.ledger.run(OFFER, call);
    const members = await this.withoutOthers(bucket, result.map(toBytes));
    if (members.length > 0) {
      this.queue.push({ bucket, members });
      this.size += members.length;
      this.changed();
    }
    return next[0];
  }

  /** In a rolling deploy, a key that only other instances can match is left to them. */
  private async withoutOthers(bucket: number, members: Bytes[]): Promise<Bytes[]> {
    const { layout, registry } = this.ledger;
    const { group, patterns } = this.handler;
    const base = layout.base(bucket);
    const isOurs = (member: Bytes) => matchAny(patterns, layout.keyOfMember(base, member));
    if (members.every(isOurs)) return members;
    await registry.read(0);
    const isTheirs = (member: Bytes) =>
      registry
        .matching(layout.keyOfMember(base, member))
        .some((version) => version.group === group && registry.hasWorker(version));
    const kept = members.filter((member) => isOurs(member) || !isTheirs(member));
    if (kept.length < members.length) this.passedOverAt = performance.now();
    return kept;
  }
}
