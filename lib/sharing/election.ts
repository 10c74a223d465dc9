import { randomBytes } from 'node:crypto';
import { ignoreOutage } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import { type ControlMessage, parseControlMessage, type Report, shift } from './control-message.js';
import type { Job, Term } from './job.js';

const HEARTBEAT_MS = 250;
/** The silence after which a leader is asked whether it is still there. */
const SILENCE_MS = 600;

/** The way to the other instances. */
export interface Channel {
  /** Resolves to the number of subscribers that the text has reached. */
  publish(text: string): Promise<number>;
  /** Whoever leads or claims to is subscribed to a second channel, only to be counted. */
  setPresent(isPresent: boolean): Promise<void>;
  count(): Promise<{ members: number; leaders: number }>;
}

/**
 * One instance's part in choosing a job's leader, on one connection. A node delivers published
 * messages and events to all subscribers in one order, so all draw the same conclusions. The rule:
 * a report counts, and makes its sender the leader, if that sender had heard the report before it.
 */
export class Election {
  state: 'joining' | 'following' | 'leading' | 'left' = 'joining';
  /** Whether no other instance is subscribed. */
  isAlone = false;
  /** The last report that has counted. */
  private leader: { kind: Report['kind']; firstOpen: number } | undefined;
  /** By id, the positions of the last report and of all messages since. */
  private readonly positions = new Map<string, number>();
  private joinedAt = Infinity;
  private lastId = '';
  private reportedAt = -Infinity;
  /** For how long a silent leader has been waited for, while the server answered. */
  private waitedMs = 0;
  private own: { id: string; sentAt: number; heard: Lifetime; isAlone: boolean } | undefined;
  private term: Term | undefined;
  private leaving: { position: number; isDrained: boolean } | undefined;
  /** Ending it brings the next step forward. */
  private untilNextStep: Lifetime | undefined;

  constructor(
    private readonly job: Job,
    private readonly channel: Channel,
    private readonly life: Lifetime,
    /** That of the last leader that this instance has known, on any connection. */
    public generation: string | undefined,
  ) {}

  private get listenedMs(): number {
    return Math.max(performance.now() - this.joinedAt, 0);
  }

  /** Whether it has every event that the last leader has left unfinished. */
  private get isComplete(): boolean {
    return !!this.leader && this.leader.firstOpen >= this.job.since;
  }

  /** Resolves when it has left or its life has ended. Rejects if the server refuses its messages. */
  async run(joined: () => void): Promise<void> {
    while (this.state !== 'left' && !this.life.ended) {
      const pause = (this.untilNextStep = this.life.child());
      const step = async () => {
        if (this.state === 'joining') await this.say();
        if (this.life.ended) return;
        joined();
        await (this.state === 'leading' ? this.beat() : this.watchLeader());
      };
      await step().catch(ignoreOutage);
      await pause.pause(HEARTBEAT_MS);
      pause.end();
    }
  }

  /** It stays until each event that it has heard is finished, or is with a leader that stays. */
  leave(): void {
    if (this.leaving) return;
    const leaving = { position: this.job.position, isDrained: false };
    this.leaving = leaving;
    this.untilNextStep?.end();
    void this.job.drain().then(() => {
      leaving.isDrained = true;
      this.untilNextStep?.end();
    });
  }

  hear(text: string): void {
    const message = parseControlMessage(text);
    if (!message || this.life.ended || this.state === 'left') return;
    const { id, listenedMs, report } = message;
    const own = id === this.own?.id ? this.own : undefined;
    if (this.state === 'joining' && !own) return;
    if (this.state === 'joining') {
      this.state = 'following';
      this.joinedAt = performance.now();
      this.job.join(this.life);
    }
    const origin = report && this.positions.get(report.after);
    if (report) [this.reportedAt, this.waitedMs] = [performance.now(), 0];
    if (report) this.positions.clear();
    this.positions.set((this.lastId = id), this.job.position);
    if (origin !== undefined && own) this.lead(report!, own.sentAt);
    else if (origin !== undefined) this.follow(report!, origin);
    own?.heard.end();
    if (own) return;
    // Of those that may lack events, the one that has listened longest goes first.
    if (!this.isComplete && listenedMs > this.listenedMs) this.waitedMs = 0;
    this.isAlone = false;
    if (this.own) this.own.isAlone = false;
    if (this.state === 'leading') this.untilNextStep?.end();
  }

  private lead({ kind, generation }: Report, sentAt: number): void {
    this.state = kind === 'resign' ? 'left' : 'leading';
    this.generation = generation;
    if (this.state === 'leading') this.renewLease(sentAt);
    else this.untilNextStep?.end();
  }

  private renewLease(from: number): void {
    const leaseEnd = from + this.job.timeoutMs;
    if (this.term?.life.ended === false) this.term.leaseEnd = leaseEnd;
    else this.job.lead((this.term = { life: this.life.child(), leaseEnd }));
  }

  private follow({ kind, generation, progress: sent }: Report, origin: number): void {
    if (this.state === 'leading') this.channel.setPresent(false).catch(() => undefined);
    this.term?.life.end();
    const progress = shift(sent, origin);
    this.job.follow(progress, generation === this.generation);
    this.generation = generation;
    this.leader = { kind, firstOpen: progress.open[0]?.[0] ?? progress.until };
    const isRelieved = kind === 'lead' && origin >= (this.leaving?.position ?? Infinity);
    this.state = isRelieved ? 'left' : 'following';
    if (isRelieved || kind === 'resign') this.untilNextStep?.end();
  }

  private async beat(): Promise<void> {
    const [now, { leaving }] = [performance.now(), this];
    if (leaving?.isDrained) await this.say(this.report('resign'));
    else if (this.isAlone && now < this.term!.leaseEnd) this.renewLease(now);
    else await this.say(this.report(leaving ? 'leave' : 'lead'));
  }

  private async watchLeader(): Promise<void> {
    if (this.leaving?.isDrained) {
      this.state = 'left';
      return this.untilNextStep?.end();
    }
    const { reportedAt, job } = this;
    const isVacant = this.leader?.kind === 'resign';
    // A question that the leader has left unanswered is a reason to look, too.
    if (!isVacant && this.positions.size === 1 && performance.now() - reportedAt < SILENCE_MS)
      return;
    const { members, leaders } = await this.channel.count();
    // One that may lack events lets the others go first, for two steps.
    const deferMs = this.isComplete || members === 1 || !job.handler ? 0 : 2 * HEARTBEAT_MS;
    const patienceMs = leaders > 0 && !isVacant ? job.timeoutMs : 0;
    if (this.reportedAt !== reportedAt) return;
    if (this.waitedMs >= patienceMs + deferMs) return this.claim();
    this.waitedMs += HEARTBEAT_MS;
    // A stall of the server holds this up too, and so is not blamed on the leader.
    await this.say();
  }

  private async claim(): Promise<void> {
    // It counts only if nobody reports after this moment.
    const report = this.report(this.leaving ? 'leave' : 'lead');
    if (!this.isComplete) report.generation = createId();
    await this.channel.setPresent(true);
    await this.say(report).finally(
      () => this.state === 'leading' || this.channel.setPresent(false),
    );
  }

  private report(kind: Report['kind']): Report {
    const progress = shift(this.job.progress(kind === 'resign'), -this.positions.get(this.lastId)!);
    return { kind, after: this.lastId, generation: this.generation ?? '', progress };
  }

  /** Resolves once the message has come back. */
  private async say(report?: Report): Promise<void> {
    if (this.life.ended) return;
    const own = {
      id: createId(),
      sentAt: performance.now(),
      heard: this.life.child(),
      isAlone: true,
    };
    this.own = own;
    try {
      const message: ControlMessage = { id: own.id, listenedMs: this.listenedMs, report };
      const reached = await this.channel.publish(JSON.stringify(message));
      await own.heard.whenEnded();
      // Somebody who has spoken meanwhile may have subscribed after the count.
      this.isAlone = reached === 1 && own.isAlone;
    } finally {
      own.heard.end();
    }
  }
}

function createId(): string {
  return randomBytes(9).toString('base64url');
}
