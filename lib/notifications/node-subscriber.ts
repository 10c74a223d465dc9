import type { Bytes } from '../core/bytes.js';
import { CachedCheck } from '../core/cached-check.js';
import { type ChannelPlan, CONTROL_CHANNEL } from '../core/channels.js';
import { ignoreRefusal, isTransient, KeyspaceError, show } from '../core/errors.js';
import type { GapReason } from '../core/events.js';
import { type Lifetime, reconnectDelay } from '../core/lifetime.js';
import type { MemoryBudget } from '../core/memory-budget.js';
import type { Message } from '../core/messages.js';
import type { Namespace } from '../core/namespace.js';
import type { SetProblems, Status } from '../core/status.js';
import type { Connection } from '../redis/connection.js';
import { explainSelect, type Primary } from '../redis/primary.js';
import type { Topology } from '../redis/topology.js';
import { EventStream } from './event-stream.js';
import { type ConfigureMode, FlagCheck, type Hearing } from './flag-check.js';
import { checkEventsExist, SETTING } from './flag-errors.js';
import { probe } from './probe.js';
import { Subscription } from './subscription.js';

const CHECK_MS = 5000;
/** For how long a claim or a shutdown waits for events that are on their way. */
const SYNC_MS = 1000;

/** What works on one primary's events. */
export interface Listener {
  /** An event of one of the app's keys. */
  hear(message: Message): void;
  /** Every event is heard, for as long as `listening` lasts. */
  resume(listening: Lifetime): void;
}

export interface NodeSubscriberContext {
  plan: ChannelPlan;
  configure: ConfigureMode;
  db: number;
  namespace: Namespace;
  /** Tells this process's notices from those of others. */
  instance: string;
  /** The flags for a server on which none were ever seen; the last seen on any, once there are. */
  fallbackFlags: string;
  budget: MemoryBudget;
  flushed(): void;
  listenerFor(subscriber: NodeSubscriber): Listener;
}

/** Gives each primary a subscriber, as primaries come and go. */
export function subscribeToPrimaries(
  topology: Topology,
  life: Lifetime,
  context: NodeSubscriberContext,
): void {
  const { gaps } = topology.status;
  const subscribers = new WeakMap<Primary, NodeSubscriber>();
  const add = (primary: Primary, since: number) => {
    const both = primary.life.child();
    both.onEnd(life.onEnd(() => both.end()));
    const subscriber = new NodeSubscriber(topology, primary, both, context);
    subscribers.set(primary, subscriber);
    gaps.open(subscriber, since === 0 ? 'startup' : 'failover', since);
    both.onEnd(() => gaps.close(subscriber));
  };
  for (const primary of topology.primaries) add(primary, 0);
  topology.on('added', (primary, since) => life.ended || add(primary, since));
  topology.on('grown', (primary) => subscribers.get(primary)?.rescan());
}

/** Keeps one primary heard: subscribes, checks the flags, and owns up to every gap. */
export class NodeSubscriber {
  /** The subscribed connection. */
  connection: Connection | undefined;
  /** Whether new deadlines are heard of, or must be found by scanning. */
  hearsDeadlines = false;
  private subscription: Subscription | undefined;
  private stream: EventStream | undefined;
  private readonly listener: Listener;
  private readonly synced: CachedCheck;
  private readonly status: Status;
  private readonly setProblem: SetProblems;
  private readonly setUnproven: SetProblems;
  private check: FlagCheck | undefined;
  private hearing: Hearing | undefined;
  private period: Lifetime | undefined;
  /** Ending it brings the next check forward. */
  private rest: Lifetime | undefined;
  /** Whether an event has proved that the server publishes. */
  private hasHeard = false;
  private lastFlags = '';
  private lastPeer: string | undefined;
  private checkedAt = 0;
  private checkedBefore = 0;
  private failures = 0;

  constructor(
    private readonly topology: Topology,
    readonly primary: Primary,
    readonly life: Lifetime,
    private readonly context: NodeSubscriberContext,
  ) {
    this.status = primary.status;
    this.setProblem = this.status.source('down', life, primary.facts);
    this.setUnproven = this.status.source('degraded', life, primary.facts);
    this.setProblem(primary.describe(new KeyspaceError('UNAVAILABLE', 'not subscribed yet')));
    this.synced = new CachedCheck(() => this.sync(), SYNC_MS, life);
    this.listener = context.listenerFor(this);
    void this.keepListening();
  }

  /** All that the server has sent before this moment of `performance.now()` has been heard. */
  get confirmedAt(): number {
    return this.stream!.confirmedAt;
  }

  /** Resolves when all that the server has sent so far has been heard, to whether that is certain. */
  async sync(): Promise<boolean> {
    return !!(await this.stream?.sync());
  }

  /** As `sync()`, but a server that is silent holds nothing up for long. */
  async syncOrGiveUp(): Promise<boolean> {
    await this.synced.pass(0);
    return !this.synced.isFailing && !!this.connection;
  }

  /** A Cluster relays a message to every node, though it concerns one; hence the node's id. */
  channelFor(name: string): Bytes {
    const { db, namespace } = this.context;
    return `${CONTROL_CHANNEL}:${this.primary.id}/${db}/${namespace.own}/${name}`;
  }

  /** Subscribes `connection` to one of the module's own channels, whose messages keep their place among the events. */
  listenTo(channel: Bytes, listener?: (text: string) => void): Promise<void> {
    const { stream } = this;
    return this.subscription!.listenTo(channel, (text) => stream!.push(() => listener?.(text)));
  }

  leave(channel: Bytes): Promise<void> {
    return this.subscription!.leave(channel);
  }

  /** Has the keys looked at afresh, though no event was missed. */
  rescan(): void {
    if (this.period && this.connection) this.beginPeriod(this.connection);
  }

  private async keepListening(): Promise<void> {
    while (!this.life.ended) {
      const commands = await this.primary.whenConnected(this.life);
      if (!commands) return;
      try {
        await this.listen(commands, await this.primary.openBeside(commands));
      } catch (error) {
        this.setProblem(this.primary.describe(error));
      }
      await this.life.pause(reconnectDelay(this.failures++));
    }
  }

  private async listen(commands: Connection, connection: Connection): Promise<void> {
    connection.life.onEnd(this.life.onEnd(() => connection.close()));
    connection.life.onEnd(() => {
      if (this.connection !== connection) return;
      this.connection = undefined;
      this.suspend('disconnected', wallClock(connection.confirmedAt), connection.error);
      // The address may lead to another server by now, and both connections must reach the same.
      if (!this.life.ended) void commands.retire(connection.error);
    });
    try {
      const subscription = await this.subscribe(commands, connection);
      while (!connection.life.ended) {
        const rest = (this.rest = connection.life.child());
        await this.verify(subscription, commands.peer);
        if (connection.hasOldLogin) {
          await subscription.move(() => this.primary.openBeside(commands), commands);
        }
        await rest.pause(CHECK_MS);
        rest.end();
      }
    } finally {
      connection.close();
    }
  }

  private async subscribe(commands: Connection, connection: Connection): Promise<Subscription> {
    const { primary, context } = this;
    const { plan, instance, namespace } = context;
    const ownKeyStart = () => this.topology.ownKeyStart(primary, namespace.own);
    await this.checkServer();
    const stream = (this.stream = new EventStream(this.topology, primary, connection, {
      ...context,
      interests: plan.interests,
      listener: this.listener,
    }));
    const subscription = new Subscription(connection, plan, {
      message: (message) => {
        if (!this.hasHeard) this.noteProof(message);
        stream.hear(message);
      },
      malformed: () => this.status.counters.malformed++,
      flush: () => {
        this.status.gaps.missed('flush', wallClock(connection.confirmedAt));
        context.flushed();
      },
      control: (text) => {
        // A Cluster relays the notice to every node, though it concerns one.
        const [sender, id, replaced = ''] = text.split(' ');
        if (sender === instance || id !== primary.id) return;
        const { check, hearing } = this;
        // The last check may have come between the write and its notice.
        if (hearing && !check?.isServedBy(replaced, hearing)) {
          this.reportSilence(connection, this.checkedBefore);
        }
        // The new value is the one to restore, and it may lack what this app has just written.
        this.rest?.end();
      },
    });
    this.hasHeard = false;
    await subscription.subscribeToNews(`${ownKeyStart()}unused`);
    if (connection.life.ended) throw connection.error;
    this.connection = connection;
    this.subscription = subscription;
    this.check = new FlagCheck(primary, commands, subscription, {
      plan,
      configure: context.configure,
      notice: (replaced) => `${instance} ${primary.id} ${replaced}`,
      base: () => this.lastFlags || context.fallbackFlags,
      seen: (flags) => (this.lastFlags = context.fallbackFlags = flags),
      probe: (classes, expected) => {
        const keyStart = `${ownKeyStart()}probe:`;
        return probe(primary, { db: context.db, keyStart, classes, expected });
      },
    });
    return subscription;
  }

  private noteProof({ type }: Message): void {
    if (!this.context.plan.interests.some((interest) => interest.takes(type))) return;
    this.hasHeard = true;
    this.setUnproven();
  }

  private async checkServer(): Promise<void> {
    const { plan } = this.context;
    if (this.primary.server) checkEventsExist(plan.interests, this.primary.server);
    for (const db of plan.dbs) {
      await this.primary.connectionTo(db).catch((error: unknown) => {
        const { handler } = plan.interests.find(({ dbs }) => dbs.includes(db))!;
        // Events of a database can be heard without leave to select it.
        ignoreRefusal(explainSelect(error, handler, db));
      });
    }
  }

  private async verify(subscription: Subscription, peer: string): Promise<void> {
    const { connection } = subscription;
    const check = this.check!;
    let hearing: Hearing;
    try {
      hearing = await check.run();
    } catch (error) {
      if (!isTransient(error)) this.suspend('misconfigured', this.checkedAt, error);
      else if (!this.period) throw error;
      return;
    } finally {
      this.primary.facts.flags = check.value;
    }
    if (connection.life.ended) return;
    const previous = this.hearing;
    const heardDeadlines = this.hearsDeadlines;
    this.hearing = hearing;
    this.primary.facts.unverified = hearing.unverified;
    const isUnproven = !hearing.kind && !this.hasHeard && this.context.plan.interests.length > 0;
    const doubt = `Redis at ${this.primary.address}: notifications are unverified until one arrives`;
    this.setUnproven(isUnproven ? doubt : undefined);
    this.hearsDeadlines = subscription.coversDeadlines && hearing.on.includes('g');
    if (!this.period) {
      this.resume(connection, peer);
    } else if (hearing !== previous) {
      if (hearing.wrote || hearing.kind !== previous?.kind) this.reportSilence(connection);
      else if (heardDeadlines !== this.hearsDeadlines) this.beginPeriod(connection);
      if (hearing.wrote) this.logSetting();
    }
    this.checkedBefore = previous ? this.checkedAt : check.checkedAt;
    this.checkedAt = check.checkedAt;
  }

  private resume(connection: Connection, peer: string): void {
    const { gaps } = this.status;
    if (this.lastPeer === undefined || this.hearing?.wrote) this.logSetting();
    if (this.lastPeer !== undefined && this.lastPeer !== peer)
      gaps.open(this, 'failover', Infinity);
    this.lastPeer = peer;
    this.failures = 0;
    this.beginPeriod(connection);
    this.setProblem();
    gaps.close(this);
  }

  /** The flags were wrong at some time since a check, and are right again. */
  private reportSilence(connection: Connection, since = this.checkedAt): void {
    this.status.gaps.missed('misconfigured', since);
    this.beginPeriod(connection);
  }

  private beginPeriod(connection: Connection): void {
    this.period?.end();
    this.period = connection.life.child();
    this.listener.resume(this.period);
  }

  private suspend(reason: GapReason, from: number, cause: unknown): void {
    if (this.period && !this.life.ended) {
      // The flags, or the role, may have gone at any time since they were last checked.
      const since = Math.min(from, this.checkedAt, this.primary.confirmedAt);
      this.status.gaps.open(this, reason, since);
    }
    this.period?.end();
    this.period = this.hearing = undefined;
    this.setProblem(this.primary.describe(cause));
  }

  private logSetting(): void {
    const { value, wrote, on, unverified } = this.hearing!;
    const setting =
      value === undefined
        ? `cannot be read; a probe heard ${show(on)}`
        : `${wrote ? 'set to' : 'is'} ${show(value)}`;
    const doubt = unverified ? `; unverified: ${show(unverified)}` : '';
    const { address, server = 'Redis' } = this.primary.facts;
    this.status.log(`${server} at ${address}: ${SETTING} ${setting}${doubt}`);
  }
}

function wallClock(moment: number): number {
  return Date.now() - (performance.now() - moment);
}
