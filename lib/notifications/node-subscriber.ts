import type { Bytes } from '../core/bytes.js';
import { CachedCheck } from '../core/cached-check.js';
import { ignoreRefusal, isTransient, KeyspaceError, show } from '../core/errors.js';
import type { GapReason } from '../core/events.js';
import type { Lifetime } from '../core/lifetime.js';
import type { MemoryBudget } from '../core/memory-budget.js';
import type { Message } from '../core/message.js';
import type { Namespace } from '../core/namespace.js';
import type { SetProblems, Status } from '../core/status.js';
import { timings } from '../core/timings.js';
import type { Connection } from '../redis/connection.js';
import { explainSelect, type Primary } from '../redis/primary.js';
import type { Topology } from '../redis/topology.js';
import { type ChannelPlan, CONTROL_CHANNEL } from './channels.js';
import { EventStream } from './event-stream.js';
import { evictionCheck } from './eviction-check.js';
import { FlagCheck } from './flag-check.js';
import type { ConfigureMode, Flags } from './flag-decision.js';
import { checkEventsExist, evictionsUnheard, SETTING } from './flag-errors.js';
import { probe } from './probe.js';
import { Scanner } from './scanner.js';
import { Subscription } from './subscription.js';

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
  readonly scanner: Scanner;
  private subscription: Subscription | undefined;
  private stream: EventStream | undefined;
  private readonly listener: Listener;
  private readonly synced: CachedCheck;
  private readonly status: Status;
  private readonly setProblem: SetProblems;
  private readonly setUnproven: SetProblems;
  private readonly setDeaf: SetProblems;
  private check: FlagCheck | undefined;
  private flags: Flags | undefined;
  /** Lasts while every event is heard. */
  private listening: Lifetime | undefined;
  private hasUnheardEvictions: ((on: string) => Promise<boolean>) | undefined;
  private checking: Promise<unknown> = Promise.resolve();
  /** Whether an event has proved that the server publishes. */
  private hasHeard = false;
  private lastFlags = '';
  private lastPeer: string | undefined;
  private checkedAt = 0;
  private checkedBefore = 0;

  constructor(
    private readonly topology: Topology,
    readonly primary: Primary,
    readonly life: Lifetime,
    private readonly context: NodeSubscriberContext,
  ) {
    this.status = primary.status;
    this.setProblem = this.status.source('down', life, primary.facts);
    this.setDeaf = this.status.source('degraded', life, primary.facts);
    this.setUnproven = this.status.source('degraded', life, primary.facts);
    this.setProblem(primary.describe(new KeyspaceError('UNAVAILABLE', 'not subscribed yet')));
    this.synced = new CachedCheck(() => this.sync(), timings.patience, life);
    this.scanner = new Scanner(primary.clock);
    this.listener = context.listenerFor(this);
    primary.onCheck = (commands) => (this.checking = this.attend(commands));
    life.onEnd(() => (primary.onCheck = undefined));
    primary.checkNow();
  }

  /** All that the server has sent before this moment of `performance.now()` has been heard. */
  get confirmedAt(): number {
    return this.stream!.confirmedAt;
  }

  /** Resolves when all that the server has sent so far has been heard, to whether that is certain. */
  sync(): Promise<boolean> {
    return this.stream?.sync() ?? Promise.resolve(false);
  }

  /** As `sync()`, but a server that is silent holds nothing up for long. */
  async syncOrGiveUp(): Promise<boolean> {
    await this.synced.pass(0);
    return !this.synced.isFailing && !!this.connection;
  }

  /** Resolves when events are heard, or a try at that has come to its end. */
  async whenTried(): Promise<void> {
    if (!this.listening)
      await this.life.within(timings.patience, Promise.allSettled([this.checking]));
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
    if (this.listening && this.connection) this.beginListening(this.connection);
  }

  /** Subscribes unless it is subscribed, and checks the flags. */
  private async attend(commands: Connection): Promise<void> {
    let connection = this.connection;
    try {
      if (!connection) await this.subscribe(commands, (connection = await this.open(commands)));
      await this.verify(this.subscription!, commands.peer);
      if (connection.hasOldLogin)
        await this.subscription!.move(() => this.primary.openBeside(commands), commands);
    } catch (error) {
      connection?.close();
      this.setProblem(this.primary.describe(error));
      throw error;
    }
  }

  private async open(commands: Connection): Promise<Connection> {
    const connection = await this.primary.openBeside(commands);
    connection.life.onEnd(this.life.onEnd(() => connection.close()));
    connection.life.onEnd(() => {
      if (this.connection !== connection) return;
      this.connection = undefined;
      this.suspend('disconnected', wallClock(connection.confirmedAt), connection.error);
      // The address may lead to another server by now, and both connections must reach the same.
      if (!this.life.ended) void commands.retire(connection.error);
    });
    return connection;
  }

  private async subscribe(commands: Connection, connection: Connection): Promise<void> {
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
        const { check, flags } = this;
        // The last check may have come between the write and its notice.
        if (flags && !check?.isServedBy(replaced, flags)) {
          this.reportSilence(connection, this.checkedBefore);
        }
        // The new value is the one to restore, and it may lack what this app has just written.
        primary.checkNow();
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
      seen: (value) => (this.lastFlags = context.fallbackFlags = value),
      probe: (classes, expected) => {
        const keyStart = `${ownKeyStart()}probe:`;
        return probe(primary, { db: context.db, keyStart, classes, expected });
      },
    });
    this.hasUnheardEvictions = evictionCheck(primary, commands);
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
    let flags: Flags;
    try {
      flags = await check.run();
      const isDeaf = flags.unverified.includes('e') && (await this.hasUnheardEvictions!(flags.on));
      this.setDeaf(isDeaf ? this.primary.describe(evictionsUnheard()) : undefined);
    } catch (error) {
      if (!isTransient(error)) this.suspend('misconfigured', this.checkedAt, error);
      else if (!this.listening) throw error;
      return;
    } finally {
      this.primary.facts.flags = check.value;
    }
    if (connection.life.ended) return;
    const previous = this.flags;
    const heardDeadlines = this.hearsDeadlines;
    this.flags = flags;
    this.primary.facts.unverified = flags.unverified;
    const isUnproven = !flags.kind && !this.hasHeard && this.context.plan.interests.length > 0;
    const doubt = `Redis at ${this.primary.address}: notifications are unverified until one arrives`;
    this.setUnproven(isUnproven ? doubt : undefined);
    this.hearsDeadlines = subscription.coversDeadlines && flags.on.includes('g');
    if (!this.listening) {
      this.resume(connection, peer);
    } else if (flags !== previous) {
      if (flags.wrote || flags.kind !== previous?.kind) this.reportSilence(connection);
      else if (heardDeadlines !== this.hearsDeadlines) this.beginListening(connection);
      if (flags.wrote) this.logSetting();
    }
    this.checkedBefore = previous ? this.checkedAt : check.checkedAt;
    this.checkedAt = check.checkedAt;
  }

  private resume(connection: Connection, peer: string): void {
    const { gaps } = this.status;
    if (this.lastPeer === undefined || this.flags?.wrote) this.logSetting();
    if (this.lastPeer !== undefined && this.lastPeer !== peer)
      gaps.open(this, 'failover', Infinity);
    this.lastPeer = peer;
    this.beginListening(connection);
    this.setProblem();
    gaps.close(this);
  }

  /** The flags were wrong at some time since a check, and are right again. */
  private reportSilence(connection: Connection, since = this.checkedAt): void {
    this.status.gaps.missed('misconfigured', since);
    this.beginListening(connection);
  }

  private beginListening(connection: Connection): void {
    this.listening?.end();
    this.listening = connection.life.child();
    this.listener.resume(this.listening);
  }

  private suspend(reason: GapReason, from: number, cause: unknown): void {
    if (this.listening && !this.life.ended) {
      // The flags, or the role, may have gone at any time since they were last checked.
      const since = Math.min(from, this.checkedAt, this.primary.confirmedAt);
      this.status.gaps.open(this, reason, since);
    }
    this.listening?.end();
    this.listening = this.flags = undefined;
    this.setProblem(this.primary.describe(cause));
  }

  private logSetting(): void {
    const { value, wrote, on, unverified } = this.flags!;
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
