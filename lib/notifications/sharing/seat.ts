import { type Bytes, toArgument, toText } from '../../core/bytes.js';
import { CONTROL_CHANNEL } from '../../core/channels.js';
import {
  asKeyspaceError,
  isOutOfMemory,
  isTransient,
  KeyspaceError,
  show,
} from '../../core/errors.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { MemoryBudget } from '../../core/memory-budget.js';
import type { Message } from '../../core/messages.js';
import type { SetProblems } from '../../core/status.js';
import type { Connection } from '../../redis/connection.js';
import type { NodeSubscriber } from '../node-subscriber.js';
import { RoleGate } from '../role-gate.js';
import type { Filter } from './filter.js';
import type { Consumer, Job } from './job.js';
import { Member } from './member.js';

const RETRY_MS = 1000;
/** How long a shutdown waits for a server that does not answer. */
const LEAVE_MS = 1000;

export interface SeatContext {
  job: Job;
  filter: Filter;
  budget: MemoryBudget;
}

/** A note travels among the events, so that nothing changes their order. */
type Item = Message | { type: 'note'; text: string };

/** One job on one primary, through all the connections to it: each gets a new member. */
export class Seat {
  private readonly setProblem: SetProblems;
  /** On the app's clock, since when the server has refused to let it take part. */
  private refusedAt: number | undefined;
  private readonly consumer: Consumer;
  private readonly gate: RoleGate<Item> | undefined;
  private member: Member | undefined;
  /** Members whose connection is gone, until it is known whether others have had their events. */
  private former: Member[] = [];
  /** Where it cannot publish, a job that may repeat is done here, whoever else does it. */
  private isSolo = false;
  private isLeaving = false;
  private isAbandoned = false;
  /** Ends once its member has joined, or has marked where it leaves. */
  private placing: Lifetime | undefined;

  constructor(
    private readonly subscriber: NodeSubscriber,
    private readonly context: SeatContext,
  ) {
    this.consumer = context.job.consumerFor(subscriber);
    this.setProblem = subscriber.primary.status.source('blocking', subscriber.life);
    this.setProblem(
      new KeyspaceError('UNAVAILABLE', 'Redis has not let this instance greet the others yet'),
    );
    if (context.job.confirmsDeletions) {
      this.gate = new RoleGate<Item>(subscriber.primary, (item) => this.pass(item));
    }
    subscriber.life.onEnd(() => void this.giveUp());
  }

  /** Whether the instance in charge is scanning. */
  get isScanning(): boolean {
    const { member, consumer } = this;
    if (!consumer.isScanning || !this.subscriber.connection) return false;
    if (this.isSolo || member?.isInCharge) return consumer.isScanning();
    return !member?.hasLeader || member.isLeaderScanning;
  }

  /** Takes part for as long as the connection lasts. Resolves once it has joined, or at that end. */
  join(connection: Connection, channel: Bytes): Promise<void> {
    this.placing = connection.life.child();
    void this.keepJoined(connection, channel);
    return this.placing.whenEnded();
  }

  hear(item: Item): void {
    const isWanted = 'text' in item || this.context.filter.takes(item);
    if (isWanted && this.gate) this.gate.push(item);
    else if (isWanted) this.pass(item);
  }

  /** Resolves once this instance owes the others nothing. */
  async leave(): Promise<void> {
    const { member } = this;
    this.isLeaving = true;
    if (member?.hasJoined) {
      this.placing = member.life.child();
      member.leave();
      await this.placing.pause(LEAVE_MS);
      if (member.hasCut) await member.life.whenEnded();
    }
    await this.giveUp();
  }

  /** Leaves what is unfinished to the other instances. */
  abandon(): void {
    this.isAbandoned = true;
    this.member?.life.end();
  }

  private async keepJoined(connection: Connection, channel: Bytes): Promise<void> {
    const { job } = this.context;
    this.isSolo = false;
    while (!connection.life.ended && !this.isLeaving) {
      try {
        await this.subscriber.listenTo(channel, (text) => this.hear({ type: 'note', text }));
        if (!this.isLeaving) await this.takePart(connection, channel);
        return;
      } catch (cause) {
        const error = asKeyspaceError(cause);
        if (job.mayRepeat && !isTransient(error) && error.code !== 'INTERNAL') return this.goSolo();
        if (!isTransient(error) && !isOutOfMemory(error)) {
          this.refusedAt ??= Date.now();
          this.setProblem(this.subscriber.primary.describe(explainRefusal(job, channel, error)));
        }
        await connection.life.pause(RETRY_MS);
      }
    }
  }

  private async takePart(connection: Connection, channel: Bytes): Promise<void> {
    const { job, filter, budget } = this.context;
    const member = (this.member = new Member(connection.life.child(), {
      filter,
      budget,
      timeoutMs: job.timeoutMs,
      publish: (text) => this.publish(channel, text),
      consumer: this.consumer,
      placed: () => {
        if (this.refusedAt)
          this.subscriber.primary.status.gaps.missed('misconfigured', this.refusedAt);
        this.refusedAt = undefined;
        this.placing?.end();
        this.setProblem();
      },
      changed: () => member.hasLeader && this.settleFormer(member.lineage),
    }));
    try {
      await member.run();
    } finally {
      member.life.end();
      this.former.push(member);
      await this.gate?.flushed();
      if (this.member === member) this.member = undefined;
      // An instance that was alone has nobody to ask what became of its events.
      if (member.isAlone || this.subscriber.life.ended) this.settleFormer();
    }
  }

  private async publish(channel: Bytes, text: string): Promise<number> {
    const { connection } = this.subscriber.primary;
    if (!connection) throw new KeyspaceError('UNAVAILABLE', 'not connected');
    const reached = await connection.send<number>('publish', [toArgument(channel), text]);
    if (reached > 0) return reached;
    throw new KeyspaceError('REFUSED', 'PUBLISH reaches no subscriber');
  }

  private pass(item: Item): void {
    if ('text' in item) this.member?.hearNote(item.text);
    else this.member?.hearEvent(item);
  }

  private goSolo(): void {
    this.isSolo = true;
    this.settleFormer();
    this.placing?.end();
    this.setProblem();
  }

  /** Handles former members' events here, unless their leaders have gone on without a break. */
  private settleFormer(lineage?: string): void {
    for (const member of this.former.splice(0)) {
      const open = member.backlog.close();
      if (this.isAbandoned || (lineage !== undefined && member.lineage === lineage)) continue;
      for (const message of open) this.consumer.take?.(message);
    }
  }

  private async giveUp(): Promise<void> {
    await this.gate?.flushed();
    if (this.member) this.former.push(this.member);
    this.member?.life.end();
    this.settleFormer();
  }
}

function explainRefusal({ interests }: Job, channel: Bytes, error: KeyspaceError): KeyspaceError {
  if (error.code === 'INTERNAL') return error;
  return new KeyspaceError(
    'MISCONFIGURED',
    `${interests[0].handler} is shared, but its instances cannot talk on ${show(toText(channel))} ` +
      `(${error.message}). Grant this user +publish +subscribe &${CONTROL_CHANNEL}:*, or drop \`shared\``,
  );
}
