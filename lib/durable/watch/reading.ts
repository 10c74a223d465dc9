import { toArgument } from '../../core/bytes.js';
import { isWatchedEvent } from '../../core/durable.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Message } from '../../core/message.js';
import { PatternIndex } from '../../core/pattern-index.js';
import { timings } from '../../core/timings.js';
import type { NodeSubscriber } from '../../notifications/node-subscriber.js';
import { FIRST_SCAN } from '../../notifications/scanner.js';
import { digestOf, type Job, type Progress, type Term } from '../../sharing/job.js';
import type { GroupHost } from '../group-host.js';
import { definitionOf } from '../groups/definitions.js';
import { checkEntries, scanKeys } from './catch-up.js';
import { Watcher } from './watcher.js';

/** For how long other instances get to record their `expired` events, before this one claims. */
const INFORMING_MS = 250;

/**
 * The reading and scanning of one primary's keys, which one instance does for all that have the
 * same handlers. It is one job, so that one scan serves the durable groups and the on-time handlers.
 */
export class Reading implements Job {
  /** Short, because being late costs more here than reading a key twice. */
  readonly timeoutMs = 1000;
  readonly name: string;
  position = 0;
  private joinedAt = 0;
  private readonly watchers: Watcher[];
  private readonly index = new PatternIndex<Watcher>();
  /** Last while every event is heard, while this instance leads, and while both is so. */
  private listening: Lifetime | undefined;
  private term: Lifetime | undefined;
  private reading: Lifetime | undefined;
  /** The watchers that are to catch up, and whether any is doing so. */
  private readonly behind = new Set<Watcher>();
  private catchingUp: Lifetime | undefined;
  private isChecked = false;
  private isLeaderScanning = true;

  constructor(
    private readonly subscriber: NodeSubscriber,
    private readonly host: GroupHost,
    /** Every instance has its own. A read expires a key for all, so only the leader's scan is in a hurry. */
    private readonly timers: { definition: unknown; isScanning: boolean }[],
  ) {
    const fellBehind = (watcher: Watcher) => this.catchUp([watcher]);
    this.watchers = host.watching.map((context) => new Watcher(subscriber, context, fellBehind));
    for (const watcher of this.watchers) this.index.add(watcher.context.handler.patterns, watcher);
    const groups = host.watching.map(({ handler }) => definitionOf(handler));
    this.name = `${digestOf([timers.map(({ definition }) => definition), groups])}/reading`;
  }

  get since(): number {
    return Math.max(this.joinedAt, ...this.watchers.map(({ backlog }) => backlog.since));
  }

  /** Whether the instance that leads is scanning. */
  get isScanning(): boolean {
    if (!this.subscriber.connection) return false;
    if (this.term?.ended !== false) return this.isLeaderScanning;
    return this.timers.some((timer) => timer.isScanning) || this.catchingUp?.ended === false;
  }

  hear(message: Message): void {
    if (this.watchers.length === 0 || !isWatchedEvent(message.type)) return;
    const matches = this.index.find(message.key);
    if (matches.length === 0) return;
    const position = this.position++;
    if (message.verdict !== 'false')
      for (const { target } of matches) target.hear(message, position);
  }

  /** Every event is heard for as long as `listening` lasts. */
  resume(listening: Lifetime): void {
    const informed = this.watchers.length > 0 ? this.announce(listening) : undefined;
    this.listening = listening;
    for (const watcher of this.watchers) {
      watcher.listenedSince = this.subscriber.primary.clock.latest();
      watcher.informed = informed;
      listening.onEnd(() => (watcher.listenedSince = Infinity));
    }
    this.beginReading();
  }

  join(life: Lifetime): void {
    this.joinedAt = this.position;
    this.isLeaderScanning = true;
    life.onEnd(() => this.workAlone());
  }

  lead({ life }: Term): void {
    const { connection, scanner } = this.subscriber;
    if (connection) scanner.lead(connection, life);
    this.term = life;
    this.workAlone();
    this.beginReading();
  }

  progress(): Progress {
    const until = Math.min(this.position, ...this.watchers.map(({ backlog }) => backlog.firstOpen));
    return { since: this.since, until, open: [], isScanning: this.isScanning };
  }

  follow(progress: Progress): void {
    this.isLeaderScanning = progress.isScanning;
    const since = Math.max(progress.since, this.joinedAt);
    for (const { backlog } of this.watchers) backlog.follow({ ...progress, since });
  }

  workAlone(): void {
    for (const { backlog } of this.watchers) {
      backlog.isFollowing = false;
      backlog.queueAll();
    }
  }

  /** It keeps nothing that `finish()` has not recorded. */
  async drain(): Promise<void> {}

  /** Leaves the ledger with all that this instance knows. */
  async finish(): Promise<void> {
    const { primary } = this.subscriber;
    // Redis may not have noticed a backlog's deadlines yet, and would then do so with nobody listening.
    for (const { context, listenedSince } of this.reading?.ended === false ? this.watchers : []) {
      await context.reconciler.touchOverdue(primary, listenedSince).catch(() => undefined);
    }
    await this.subscriber.syncOrGiveUp();
    this.workAlone();
    await Promise.all(this.watchers.map((watcher) => watcher.flushed()));
    await this.saveCheckpoint().catch(() => undefined);
  }

  /** For every few seconds. */
  async review(): Promise<void> {
    if (this.reading?.ended !== false) return;
    await Promise.allSettled([
      this.saveCheckpoint(),
      ...this.watchers.map((watcher) => watcher.lookForRoom()),
    ]);
  }

  /** Asks the instances that have listened longer, whatever their handlers, for what they know. */
  private async announce(listening: Lifetime): Promise<void> {
    const { subscriber, watchers } = this;
    const channel = subscriber.channelFor('watching');
    const ask = async () => {
      await subscriber.listenTo(channel, () => watchers.forEach((each) => each.backlog.queueAll()));
      return subscriber.primary.send<number>('publish', [toArgument(channel), '']);
    };
    const reached = await listening.within(
      INFORMING_MS,
      ask().catch(() => 0),
    );
    if (reached! > 1) await listening.pause(INFORMING_MS);
  }

  /** Events may have gone unheard before, or a predecessor may have put readings off. */
  private beginReading(): void {
    this.reading?.end();
    if (!this.listening || !this.term || this.watchers.length === 0) return;
    const reading = (this.reading = this.listening.child());
    reading.onEnd(this.term.onEnd(() => reading.end()));
    this.catchUp(this.watchers);
  }

  private catchUp(watchers: Watcher[]): void {
    for (const watcher of watchers) this.behind.add(watcher);
    this.isChecked = false;
    if (!this.reading || this.catchingUp?.ended === false) return;
    void this.keepCatchingUp((this.catchingUp = this.reading.child()));
  }

  private async keepCatchingUp(life: Lifetime): Promise<void> {
    const { primary } = this.subscriber;
    await this.host.ready;
    while (this.behind.size > 0 && !life.ended && primary.connection) {
      const watchers = [...this.behind];
      const pace = { connection: primary.connection, share: FIRST_SCAN, life };
      this.behind.clear();
      try {
        for (const watcher of watchers) await checkEntries(watcher, pace);
        if (life.ended) return;
        this.isChecked = this.behind.size === 0;
        await this.saveCheckpoint().catch(() => undefined);
        await scanKeys(watchers, this.host.namespace, pace);
      } catch (error) {
        this.host.store.ledger.failed(error);
        for (const watcher of watchers) this.behind.add(watcher);
        await life.pause(timings.patience);
      }
    }
    life.end();
  }

  /** Every eviction that the facts count has been heard and recorded by the time they are saved. */
  private async saveCheckpoint(): Promise<void> {
    const { reading, subscriber, watchers } = this;
    const { servers, registry } = this.host.store.ledger;
    const { primary } = subscriber;
    if (!this.isChecked || reading?.ended !== false || !primary.connection) return;
    const facts = await servers.read(primary, primary.connection);
    if (!(await subscriber.sync())) return;
    await Promise.all(watchers.map(({ backlog }) => backlog.flushed()));
    const recorded = watchers.filter(({ backlog }) => !backlog.hasFailed);
    const groups = recorded.map(({ context }) => context.handler.group);
    if (this.isChecked && !reading.ended && groups.length > 0)
      await registry.saveCheckpoint(groups, primary.id, JSON.stringify(facts));
  }
}
