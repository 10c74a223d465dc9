import { toBytes } from '../../core/bytes.js';
import type { DurableHandler } from '../../core/durable.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Definition } from '../groups/definitions.js';
import { type Consumer, HOLD_MS, type Outcome, type WorkQueue } from '../store.js';
import { timeOf, type Visit } from './bucket-index.js';
import { runScript } from './bucket-scripts.js';
import { Claims } from './claims.js';
import type { Ledger } from './ledger.js';
import type { StoredWork } from './records.js';
import { PAUSE_MS } from './registry.js';
import { OFFER } from './scripts.js';
import { Settlements } from './settlements.js';

/** Events announce new work to a group that watches; polling only backs them up. */
const POLL_MS = { watching: 1000, blind: 200 };
/** Work that is further away than this is found by polling. */
export const SOON_MS = 2 * POLL_MS.watching;
/** How old a claim's look at the registry may be, so that its calls can start in time. */
const REGISTRY_AGE_MS = PAUSE_MS / 6;

/** Visits overlap, and another worker may be quicker, so a few in a row may get nothing. */
const MAX_FRUITLESS = 8;

/** One group's due work in Redis. It learns of work on time, and asks for none otherwise. */
export class RedisQueue implements WorkQueue {
  private readonly claims: Claims;
  private readonly settlements: Settlements;
  /** The parts of the index to visit, each with whether work is known to be there. */
  private readonly due = new Map<number, boolean>();
  private readonly timers = new Map<number, { time: number; timer: NodeJS.Timeout }>();
  /** The parts whose primary is slow to answer. */
  private readonly stalled = new Set<number>();
  private readonly handingOver = new Set<Promise<unknown>>();
  /** Per part of the index, how often in a row it has had work due while no claim got anywhere. */
  private readonly fruitless = new Map<number, { count: number; progress: number }>();
  private handedOverAt = -Infinity;

  constructor(
    private readonly ledger: Ledger,
    private readonly handler: DurableHandler,
    private readonly consumer: Consumer,
    private readonly intake: Lifetime,
  ) {
    this.settlements = new Settlements(ledger, handler);
    this.claims = new Claims(ledger, handler, consumer, this.settlements);
    const poll = setInterval(() => void this.poll(), POLL_MS[handler.watch ? 'watching' : 'blind']);
    intake.onEnd(() => {
      clearInterval(poll);
      for (const { timer } of this.timers.values()) clearTimeout(timer);
    });
    for (const home of ledger.index.homes()) this.due.set(home, true);
  }

  get isDue(): boolean {
    return this.due.size > 0 && this.isOpen;
  }

  get latencyMs(): number {
    const { topology, keys } = this.ledger;
    const roundTrips = keys.isSpread ? 3 : 2;
    return roundTrips * Math.max(...topology.primaries.map(({ clock }) => clock.roundTrip));
  }

  timeLeft({ bucket, deadline }: StoredWork): number {
    const { topology, registry } = this.ledger;
    return deadline - (topology.owner(bucket)?.clock.now() ?? registry.now());
  }

  mayStart(now: number): boolean {
    return this.ledger.registry.mayStartCall(this.handler.group, now);
  }

  /** A part of the index has work at that time, which is a score of `due`. */
  wakeAt(home: number, time: number): void {
    const now = this.ledger.topology.owner(home)?.clock.now() ?? -Infinity;
    // A time has passed only once the server's millisecond is beyond it.
    const wait = time - this.handler.beforeMs + 1 - now;
    if (wait <= 0) {
      this.due.set(home, true);
      return this.consumer.wake();
    }
    const armed = this.timers.get(home);
    if (!(wait < SOON_MS) || (armed && armed.time <= time) || this.intake.ended) return;
    clearTimeout(armed?.timer);
    const fire = () => {
      this.timers.delete(home);
      this.wakeAt(home, time);
    };
    this.timers.set(home, { time, timer: setTimeout(fire, Math.ceil(wait) + this.jitter()) });
  }

  async claim(limit: number): Promise<void> {
    const homes = [...this.due].slice(0, limit);
    await Promise.all(
      homes.map(([home, isExpected], at) => {
        this.due.delete(home);
        return this.visit(home, Math.ceil((limit - at) / homes.length), isExpected);
      }),
    );
  }

  async reclaim(work: StoredWork): Promise<void> {
    await this.ledger.registry.renew(REGISTRY_AGE_MS);
    // The index has the bucket for the end of the member's hold, which is before that of its lease.
    if (this.isOpen) await this.claims.take(work.bucket, [work.member], true);
  }

  renew(work: StoredWork): Promise<boolean> {
    return new Promise((answer) => this.settlements.add(work, { next: 'running', answer }));
  }

  settle(work: StoredWork, outcome: Outcome): void {
    if (outcome.next !== 'unmatched') return this.settlements.add(work, outcome);
    const handed: Promise<unknown> = this.handOver(work, outcome).then(() =>
      this.handingOver.delete(handed),
    );
    this.handingOver.add(handed);
  }

  async flushed(): Promise<void> {
    await Promise.all(this.handingOver);
    await this.settlements.flushed();
  }

  private get isOpen(): boolean {
    const { registry } = this.ledger;
    return !this.intake.ended && !registry.refusal && !registry.isPaused(this.handler.group);
  }

  private async poll(): Promise<void> {
    // A worker that has nothing to claim reads it too, so that a pause shows.
    await this.ledger.registry.renew(this.isOpen ? PAUSE_MS : REGISTRY_AGE_MS);
    for (const home of this.ledger.index.homes())
      if (!this.due.has(home)) this.due.set(home, false);
    this.consumer.wake();
  }

  private async visit(home: number, limit: number, isExpected: boolean): Promise<void> {
    const { index, topology } = this.ledger;
    if (this.stalled.has(home)) return;
    const check = async () => {
      await Promise.all([
        this.ledger.registry.renew(REGISTRY_AGE_MS),
        this.ledger.watcherOf(this.handler.group, home)?.readyToClaim(),
      ]);
      return this.isOpen;
    };
    // Where work is expected, the checks travel beside the question for it and cost no time.
    const checked = isExpected ? check() : undefined;
    const { group, beforeMs } = this.handler;
    const visit: Visit = {
      group,
      beforeMs,
      limit,
      wakeAt: (time) => this.wakeAt(home, this.backOff(home, time)),
      mayClaim: () => checked ?? check(),
      claim: (bucket, members) => this.claims.take(bucket, members),
      claimOffered: (bucket) => this.claimOffered(bucket, visit),
    };
    const visited = index
      .visit(home, visit)
      .catch((error: unknown) => this.ledger.failed(error))
      .then(() => true);
    if (topology.primaries.length < 2) return visited.then(() => undefined);

    // A primary that has stopped answering must not keep the worker's slots from the others.
    const timeoutMs = HOLD_MS + Math.min(this.latencyMs, SOON_MS);
    if (await topology.life.within(timeoutMs, visited)) return;
    this.stalled.add(home);
    void visited.then(() => {
      this.stalled.delete(home);
      this.wakeAt(home, -Infinity);
    });
  }

  private async claimOffered(bucket: number, visit: Visit): Promise<void> {
    const call = { bucket, groups: [visit.group], args: [visit.beforeMs, visit.limit, HOLD_MS] };
    const [next, isUntidy, members] = await runScript(this.ledger, OFFER, call);
    if (!isUntidy) visit.wakeAt(timeOf(next));
    if ((members.length === 0 && !isUntidy) || !(await visit.mayClaim())) return;
    visit.wakeAt(await visit.claim(bucket, members.map(toBytes)));
  }

  /** Visits that find work due and get none, whatever the cause, are followed by ever longer pauses. */
  private backOff(home: number, time: number): number {
    const { progress } = this.claims;
    const now = (this.ledger.topology.owner(home)?.clock.now() ?? 0) + this.handler.beforeMs;
    const last = this.fruitless.get(home);
    const count = last?.progress === progress && time < now ? last.count + 1 : 0;
    this.fruitless.set(home, { count, progress });
    return count > MAX_FRUITLESS ? now + Math.min(2 ** (count - MAX_FRUITLESS), HOLD_MS) : time;
  }

  /** In a rolling deploy, a key that only other instances can match is left to them. */
  private async handOver(work: StoredWork, unmatched: Outcome): Promise<void> {
    const { registry } = this.ledger;
    const { group } = this.handler;
    const isTaken = (by: Definition) => by.group === group && registry.countWorkers(group, by) > 0;
    const isTheirs = await registry.read(0).then(
      () => registry.definitions.matching(work.key).some(isTaken),
      () => true,
    );
    if (isTheirs) this.handedOverAt = performance.now();
    this.settlements.add(work, isTheirs ? { next: 'due', delayMs: HOLD_MS } : unmatched);
  }

  /** Without it, the instance nearest to Redis would take the others' keys again and again. */
  private jitter(): number {
    const isHandingOver = performance.now() - this.handedOverAt < HOLD_MS;
    return isHandingOver ? Math.random() * HOLD_MS : 0;
  }
}
