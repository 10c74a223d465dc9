import { type Bytes, toArgument, toText } from '../core/bytes.js';
import {
  asKeyspaceError,
  ignoreRefusal,
  isReply,
  isTransient,
  KeyspaceError,
  show,
} from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import type { SetProblems } from '../core/status.js';
import { timings } from '../core/timings.js';
import { CONTROL_CHANNEL } from '../notifications/channels.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import type { Argument } from '../redis/command.js';
import type { Connection } from '../redis/connection.js';
import { type Channel, Election } from './election.js';
import type { Job } from './job.js';

/** One job on one primary, through all the connections to it. It stores nothing in Redis. */
export class Membership {
  private readonly setProblem: SetProblems;
  private readonly name: Bytes;
  private election: Election | undefined;
  /** Lasts while there is an election. */
  private running: Lifetime | undefined;
  /** On the app's clock, since when the server has refused to let it take part. */
  private refusedAt: number | undefined;
  private isLeaving = false;

  constructor(
    private readonly subscriber: NodeSubscriber,
    private readonly job: Job,
  ) {
    this.name = subscriber.channelFor(job.name);
    this.setProblem = subscriber.primary.status.source('blocking', subscriber.life);
    this.setProblem(
      new KeyspaceError('UNAVAILABLE', 'Redis has not let this instance greet the others yet'),
    );
    subscriber.life.onEnd(() => this.isLeaving || job.workAlone());
  }

  /** Takes part for as long as the connection lasts. Resolves once it has joined, or at that end. */
  join(connection: Connection): Promise<void> {
    const joining = connection.life.child();
    void this.keepJoined(connection, () => {
      const { gaps } = this.subscriber.primary.status;
      if (this.refusedAt) gaps.missed('misconfigured', this.refusedAt);
      this.refusedAt = undefined;
      joining.end();
      this.setProblem();
    });
    return joining.whenEnded();
  }

  /** Resolves once this instance owes the others nothing. Without a link, it does their work too. */
  async leave(isLinked: boolean): Promise<void> {
    const { election, running } = this;
    this.isLeaving = true;
    if (isLinked && election?.state !== 'joining') election?.leave();
    else running?.end();
    await running?.whenEnded();
    if (election?.state !== 'left') this.job.workAlone();
  }

  private async keepJoined(connection: Connection, joined: () => void): Promise<void> {
    const { job, subscriber } = this;
    while (!connection.life.ended && !this.isLeaving) {
      const life = (this.running = connection.life.child());
      const channel = this.channelOn(connection);
      const election = (this.election = new Election(
        job,
        channel,
        life,
        this.election?.generation,
      ));
      // An instance that was alone has nobody to ask what became of its events.
      life.onEnd(() => election.isAlone && election.state === 'leading' && job.workAlone());
      try {
        await subscriber.listenTo(this.name, (text) => election.hear(text));
        await election.run(joined);
      } catch (cause) {
        const error = asKeyspaceError(cause);
        const isLasting = !isTransient(error) && !isReply(error, 'OOM');
        if (!job.handler && !isTransient(error) && error.code !== 'INTERNAL') {
          // The job may be repeated, so it is done here, whoever else does it.
          job.lead({ life: connection.life.child(), leaseEnd: Infinity });
          return joined();
        }
        if (isLasting) this.refusedAt ??= Date.now();
        if (isLasting) this.setProblem(subscriber.primary.describe(this.explain(error)));
      } finally {
        life.end();
      }
      await connection.life.pause(timings.patience);
    }
  }

  private channelOn(subscribed: Connection): Channel {
    const [name, presence] = [this.name, `${this.name}/leader`].map(toArgument);
    const send = <Reply>(command: string, args: Argument[]) =>
      this.subscriber.primary.send<Reply>(command, args);
    return {
      async publish(text) {
        const reached = await send<number>('publish', [name, text]);
        // This instance's own subscriber may have been cut off just now.
        if (reached === 0) await subscribed.ping();
        if (reached === 0) throw new KeyspaceError('REFUSED', 'PUBLISH reaches no subscriber');
        return reached;
      },
      setPresent: (isPresent) =>
        this.subscriber[isPresent ? 'listenTo' : 'leave'](`${this.name}/leader`),
      async count() {
        const counts = await send<number[]>('pubsub', ['numsub', name, presence]).catch(
          ignoreRefusal,
        );
        if (counts) return { members: counts[1], leaders: counts[3] };
        // `PUBLISH` counts too, but also clients that subscribe to a pattern.
        const [members, leaders] = await Promise.all(
          [name, presence].map((channel) => send<number>('publish', [channel, ''])),
        );
        return { members, leaders };
      },
    };
  }

  private explain(error: KeyspaceError): KeyspaceError {
    if (error.code === 'INTERNAL') return error;
    return new KeyspaceError(
      'MISCONFIGURED',
      `${this.job.handler} is shared, but its instances cannot talk on ${show(toText(this.name))} ` +
        `(${error.message}). Grant this user +publish +subscribe &${CONTROL_CHANNEL}:*, or drop \`shared\``,
    );
  }
}
