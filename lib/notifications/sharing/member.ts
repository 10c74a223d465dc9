import { randomBytes } from 'node:crypto';
import { isTransient } from '../../core/errors.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { MemoryBudget } from '../../core/memory-budget.js';
import type { Message } from '../../core/messages.js';
import { Backlog } from './backlog.js';
import { Cover } from './cover.js';
import type { Filter } from './filter.js';
import type { Consumer } from './job.js';
import { Leaders } from './leaders.js';
import { type Mark, Marks } from './marks.js';
import { type LeaderRecord, type Note, noteId, parseNote, type Report } from './notes.js';
import { RollCall } from './roll-call.js';

const HEARTBEAT_MS = 250;
/** The silence after which a leader is asked whether it is still there. */
const SILENCE_MS = 600;
/** How long a member that may have missed events lets the others go first. */
const DEFER_MS = 300;

export interface MemberContext {
  filter: Filter;
  timeoutMs: number;
  budget: MemoryBudget;
  /** Resolves to the number of subscribers that the text reached. */
  publish(text: string): Promise<number>;
  consumer: Consumer;
  /** Its place in the stream is known: it has joined, or has marked where it leaves. */
  placed(): void;
  /** The leaders have changed. It comes before any event is handed out under the new ones. */
  changed(): void;
}

/**
 * One instance's part in a group, on one connection. A node delivers published notes and keyspace
 * events to all subscribers in one order, so each note is an exact cut in the stream of events,
 * and all members draw the same conclusions from it. docs/architecture.md describes the rules.
 */
export class Member {
  readonly backlog: Backlog;
  /** That of the last leader in charge. */
  lineage: string | undefined;
  /** By the last word of the leader in charge. */
  isLeaderScanning = true;
  /** Whether no other instance is subscribed. */
  isAlone = false;
  private readonly id = randomBytes(9).toString('base64url');
  private readonly marks = new Marks();
  private readonly leaders: Leaders;
  private serial = 0;
  private pending: { sentAt: number; heard: (mark: Mark) => void } | undefined;
  private rollCall: RollCall | undefined;
  /** Whether it holds every event that the leader in charge may not have finished. */
  private isComplete = false;
  private changedAt = 0;
  private leaseEnd = 0;
  private isLeaving = false;
  /** Once it is leaving: the events after this mark are left to others. */
  private cut: Mark | undefined;
  /** Lasts while it is in charge. */
  private term: Lifetime | undefined;
  private cover: Cover | undefined;
  private progress: Report['progress'];
  private isRecording = false;
  /** Ending it brings the next step forward. */
  private rest: Lifetime | undefined;

  constructor(
    readonly life: Lifetime,
    private readonly context: MemberContext,
  ) {
    this.leaders = new Leaders(context.filter, this.marks);
    this.backlog = new Backlog({
      self: this.id,
      budget: context.budget,
      ownerOf: (message, mark) => this.leaders.ownerOf(message, mark),
      hasLease: () => this.hasLease,
      take: (message, turn) => context.consumer.take?.(message, turn),
      lost: (loss) => {
        this.isComplete &&= this.isInCharge;
        context.consumer.lost?.(loss);
      },
      emptied: () => this.cut && this.rest?.end(),
    });
    life.onEnd(() => this.backlog.hold());
  }

  get hasJoined(): boolean {
    return this.marks.last !== undefined;
  }

  get position(): number {
    return this.marks.last?.index ?? -1;
  }

  get hasCut(): boolean {
    return this.cut !== undefined;
  }

  get hasLeader(): boolean {
    return this.leaders.inCharge !== undefined;
  }

  get isInCharge(): boolean {
    return this.leaders.inCharge?.id === this.id;
  }

  /** Resolves when it has left or its life has ended. Rejects if the server refuses its notes. */
  async run(): Promise<void> {
    while (!this.life.ended && !(this.cut && this.backlog.isEmpty && !this.isLeader)) {
      const rest = (this.rest = this.life.child());
      const pauseMs = await this.step().catch((error: unknown) => {
        if (!isTransient(error)) throw error;
        return HEARTBEAT_MS;
      });
      if (pauseMs > 0) await rest.pause(Math.min(pauseMs, HEARTBEAT_MS));
      rest.end();
    }
  }

  /** It stays until each event that it has heard so far is finished, or is in safe hands. */
  leave(): void {
    this.isLeaving = true;
    this.assignRole();
    this.rest?.end();
  }

  hearEvent(message: Message): void {
    if (this.marks.last && !this.cut) this.backlog.add(message, this.marks.last);
  }

  hearNote(text: string): void {
    const note = parseNote(text);
    if (!note || this.life.ended || (!this.hasJoined && note.from !== this.id)) return;
    const { from, report } = note;
    const isCurrent = !!report && this.isCurrent(report);
    const mark = this.marks.add(noteId(from, note.serial), !!report?.proposal);
    this.leaders.heard(from);
    if (from === this.id) this.hearOwn(mark, isCurrent);
    else this.hearOther(note);
    if (isCurrent) this.apply(from, report, mark);
    if (this.isLeader && this.hasLease) this.backlog.serve();
  }

  private get isLeader(): boolean {
    return this.leaders.has(this.id);
  }

  /** Nobody replaces a leader sooner after a note of its own. */
  private get hasLease(): boolean {
    return performance.now() < this.leaseEnd;
  }

  /** Says what is to be said, and returns the time until the next step. */
  private async step(): Promise<number> {
    if (this.isLeaving && !this.cut) {
      await this.say(undefined, (mark) => (this.cut = mark));
      this.context.placed();
      return 0;
    }
    this.marks.forgetBefore(this.backlog.start);
    const { leaders } = this;
    if (this.isLeader) {
      const isSpare = (this.cut || !this.isInCharge) && !this.backlog.ownStart;
      if (isSpare) return this.propose(leaders.without(this.id));
      await this.beat();
    }
    const silent = leaders.silentFor(SILENCE_MS, this.id);
    if (silent || !leaders.isKnown) return this.callRoll(silent);
    this.rollCall = undefined;
    const isNeeded = (!this.hasLeader && !this.cut) || this.backlog.hasUnowned;
    return isNeeded && !this.isLeader ? this.claim() : HEARTBEAT_MS;
  }

  private async beat(): Promise<void> {
    if (this.isAlone && this.hasLease) return this.renewLease(performance.now());
    await this.say(this.report());
    if (!this.isRecording && this.term) void this.record(this.marks.last!);
  }

  /** Finds out, for a later report, when the events before the mark are dealt with. */
  private async record(mark: Mark): Promise<void> {
    this.isRecording = true;
    const lapses = await this.context.consumer.recorded?.();
    if (lapses !== undefined) this.progress = { before: mark.id, lapses };
    this.isRecording = false;
  }

  private async callRoll(leader: string | undefined): Promise<number> {
    if (!this.rollCall || this.rollCall.leader !== leader) {
      this.rollCall = new RollCall(leader, this.context.timeoutMs - (leader ? SILENCE_MS : 0));
    }
    const { rollCall } = this;
    if (!rollCall.isGone && rollCall.pauseMs < 1) await rollCall.round(() => this.say());
    if (this.rollCall !== rollCall) return 0;
    if (!rollCall.isGone) return rollCall.pauseMs;
    this.rollCall = undefined;
    if (leader) return this.propose(this.leaders.without(leader));
    this.adopt([], undefined);
    return 0;
  }

  private async claim(): Promise<number> {
    const deferMs = this.changedAt + DEFER_MS - performance.now();
    if (!this.isComplete && !this.isAlone && this.leaders.epoch && deferMs > 0) return deferMs;
    const lineage = (this.isComplete && this.lineage) || noteId(this.id, this.serial);
    const own = { id: this.id, filter: this.context.filter.text, lineage };
    return this.propose([...this.leaders.records, own]);
  }

  private async propose(proposal: LeaderRecord[]): Promise<number> {
    await this.say({ ...this.report(), proposal });
    return 0;
  }

  private report(): Report {
    const last = this.marks.last!;
    const open = this.backlog.openKeys();
    return {
      after: last.id,
      epoch: this.leaders.epoch,
      leaders: this.leaders.records,
      checkpoint: (this.backlog.ownStart ?? this.cut ?? last).id,
      finished: { before: (open.end ?? this.cut ?? last).id, except: open.hashes },
      progress: this.progress,
      isScanning: !!this.context.consumer.isScanning?.(),
      isLeaving: this.isLeaving,
    };
  }

  /** Resolves, once the note has come back, to the number of subscribers that it reached. */
  private async say(report?: Report, heard?: (mark: Mark) => void): Promise<number> {
    const note: Note = { from: this.id, serial: this.hasJoined ? ++this.serial : 0, report };
    const wait = this.life.child();
    this.pending = { sentAt: performance.now(), heard: (mark) => (heard?.(mark), wait.end()) };
    this.isAlone = false;
    const { position } = this;
    try {
      const reached = await this.context.publish(JSON.stringify(note));
      await wait.whenEnded();
      // Somebody who has spoken meanwhile may have subscribed after the count.
      this.isAlone = reached === 1 && this.position === position + 1;
      return reached;
    } finally {
      wait.end();
    }
  }

  private isCurrent({ epoch, after }: Report): boolean {
    return (!!epoch && epoch === this.leaders.epoch) || this.marks.isUnchangedSince(after);
  }

  private hearOwn(mark: Mark, isCurrent: boolean): void {
    const { pending } = this;
    this.pending = undefined;
    if (pending && isCurrent) this.renewLease(pending.sentAt);
    pending?.heard(mark);
    if (mark.index === 0) this.context.placed();
  }

  private hearOther({ from, report }: Note): void {
    this.isAlone = false;
    const awaited = this.rollCall?.leader;
    if (awaited ? from === awaited : report) this.rollCall = undefined;
    if (report) return;
    this.rollCall?.heard(from);
    if (this.isLeader) this.rest?.end();
  }

  private apply(from: string, report: Report, mark: Mark): void {
    const { leaders, backlog, marks } = this;
    if (!leaders.isKnown || report.epoch !== leaders.epoch)
      this.adopt(report.leaders, report.epoch);
    const checkpoint = marks.get(report.checkpoint);
    if (leaders.inCharge?.id === from) {
      this.isLeaderScanning = report.isScanning;
      this.isComplete ||= !!checkpoint;
      this.assignRole(report.progress?.lapses);
      this.cover?.confirm(marks.get(report.progress?.before ?? '')?.index ?? -1);
    }
    if (from !== this.id) {
      // A leader that has heard of this member's leaving, and stays, has all the same events.
      const heardAt = marks.get(report.after)?.index ?? -1;
      if (this.cut && !report.isLeaving && heardAt >= this.cut.index) backlog.forget(from);
      else if (checkpoint) backlog.forget(from, checkpoint.index);
      const { before, except } = report.finished;
      backlog.forgetExcept(from, marks.get(before)?.index ?? -1, except);
    }
    if (report.proposal) this.adopt(report.proposal, mark.id);
  }

  private adopt(records: LeaderRecord[], epoch: string | undefined): void {
    this.leaders.replace(records, epoch);
    this.backlog.reassign(records.map(({ id }) => id));
    this.lineage = this.leaders.inCharge?.lineage ?? this.lineage;
    this.isComplete ||= this.isInCharge;
    this.changedAt = performance.now();
    this.rollCall = undefined;
    this.rest?.end();
    this.assignRole();
    this.context.changed();
  }

  /** Tells the consumer when it begins to lead or to follow, and ends what it did before. */
  private assignRole(lapses = 0): void {
    const { consumer } = this.context;
    const leader = this.isLeaving ? undefined : this.leaders.inCharge?.id;
    const coverId = leader && leader !== this.id ? `${leader} ${lapses}` : undefined;
    if (coverId !== this.cover?.id) {
      this.cover?.life.end();
      this.cover = coverId ? new Cover(coverId, this.life.child(), this) : undefined;
      if (this.cover) consumer.follow?.(this.cover);
    }
    if (leader !== this.id) {
      this.term?.end();
      this.term = undefined;
    } else if (!this.term) {
      this.term = this.life.child();
      consumer.lead?.(this.term);
    }
  }

  private renewLease(from: number): void {
    this.leaseEnd = from + this.context.timeoutMs;
  }
}
