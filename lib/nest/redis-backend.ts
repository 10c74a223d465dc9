import { toBytes } from '../core/bytes.js';
import { ChannelPlan } from '../core/channels.js';
import type { DurableHandler, GroupAdmin, KeyWrite } from '../core/durable.js';
import { isOutOfMemory, isTransient, KeyspaceError } from '../core/errors.js';
import type { Interest } from '../core/interest.js';
import type { Message } from '../core/messages.js';
import { Namespace } from '../core/namespace.js';
import { Durability } from '../durable/durability.js';
import { OnTime } from '../on-time/on-time.js';
import { ClusterTopology } from '../server/cluster-topology.js';
import { type ConnectionSource, resolveConnection } from '../server/connection-source.js';
import { Lifetime } from '../server/lifetime.js';
import type { Listener } from '../server/listener.js';
import { Listeners } from '../server/listeners.js';
import { RoleGate } from '../server/role-gate.js';
import { SingleTopology, type Topology } from '../server/topology.js';
import type { Backend, BackendContext, BackendStatus } from './backend.js';
import { watchInterest } from './interests.js';

const BOOT_POLL_MS = 5;
const LAST_WRITES_MS = 2000;

/** Wires the parts that talk to Redis. It connects as soon as it is made. */
export class RedisBackend implements Backend {
  readonly groups: GroupAdmin;
  private readonly life = new Lifetime();
  private readonly intake = this.life.child();
  private readonly hearing = this.life.child();
  private readonly source: ConnectionSource;
  private readonly namespace: Namespace;
  private readonly topology: Topology;
  private readonly durability: Durability;
  private readonly gates = new Map<Listener, RoleGate>();
  private listeners: Listeners | undefined;
  private onTime: OnTime | undefined;

  constructor(private readonly context: BackendContext) {
    const { options, reporter } = context;
    const source = (this.source = resolveConnection(options.connection));
    this.namespace = new Namespace(source.keyPrefix, toBytes(options.prefix));
    this.topology = source.cluster
      ? new ClusterTopology(source.cluster, source, this.life)
      : new SingleTopology(source, this.life);
    this.topology.on('changed', () => reporter.changed());
    this.durability = new Durability(this.topology, this.namespace, reporter, {
      db: source.db,
      intake: this.intake,
      isWorker: options.workers,
      budgetBytes: options.ledgerBudgetBytes,
      handlers: () => context.durableHandlers(),
      subscriberOf: (primary) => this.listeners?.of(primary)?.connection,
      flushed: (since) => this.listeners?.missed('flush', since),
    });
    this.groups = this.durability.admin;
  }

  async start(interests: readonly Interest[], durable: readonly DurableHandler[]): Promise<void> {
    const { workers, bootTimeoutMs } = this.context.options;
    const giveUpAt = performance.now() + bootTimeoutMs;
    this.durability.setHandlers(durable);
    if (workers) this.listen(interests, durable);
    // In this order, a boot that fails on the flags registers no group.
    await this.boot(() => this.serverProblems(), giveUpAt);
    void this.durability.upkeep.run();
    await this.boot(() => [this.durability.obstacle ?? []].flat(), giveUpAt);
  }

  write(write: KeyWrite): Promise<boolean> {
    return this.durability.writer.write(write);
  }

  status(): BackendStatus {
    const { durability, listeners, topology } = this;
    const nodes = topology.primaries.map((p) => listeners?.of(p)?.status() ?? p.status());
    const unproven = (listeners?.all ?? []).filter(({ isUnproven }) => isUnproven);
    const doubt = new KeyspaceError('REFUSED', 'notifications are unverified until one arrives');
    const problems = [
      ...this.serverProblems(),
      ...unproven.map(({ primary }) => primary.describe(doubt)),
      ...[durability.obstacle ?? []].flat(),
      ...durability.upkeep.problems(),
    ].filter(
      (problem, index, all) => all.findIndex((p) => p.message === problem.message) === index,
    );
    const isDown = !!durability.obstacle || nodes.every(({ state }) => state === 'down');
    const onTime = this.onTime?.status();
    return {
      state: isDown ? 'down' : problems.length > 0 ? 'degraded' : 'up',
      problems,
      nodes,
      queues: durability.queues(),
      deadlines: onTime?.deadlines ?? 0,
      scanning: !!onTime?.isScanning || durability.isScanning,
      unattendedGroups: durability.upkeep.unattended,
    };
  }

  async stop(): Promise<void> {
    this.intake.end();
    await this.durability.adoptLast();
    const held = [...this.gates.values()].map((gate) => gate.flushed());
    this.hearing.end();
    await Promise.all([...held, this.durability.drained()]);
  }

  abandon(): Promise<void> {
    return this.durability.resign();
  }

  async close(): Promise<void> {
    await this.life.within(LAST_WRITES_MS, this.durability.writer.flushed());
    this.life.end();
  }

  private listen(plain: readonly Interest[], durable: readonly DurableHandler[]): void {
    const { options, reporter } = this.context;
    const { durability, namespace } = this;
    const { db } = this.source;
    const watching = durable.filter(({ watch }) => watch).map((group) => watchInterest(group, db));
    const interests = [...plain, ...watching];
    const onTime = (this.onTime = new OnTime(plain, namespace, reporter));
    const takesDeletions = plain.some((interest) => interest.takes('del'));
    this.listeners = new Listeners(this.topology, this.hearing, {
      plan: new ChannelPlan(interests, namespace.keyPrefix),
      // Groups that do not watch are meant for servers without notifications.
      configure: interests.length === 0 && durable.length > 0 ? 'never' : options.configure,
      fallbackFlags: options.flags,
      ownPrefix: namespace.own,
      db,
      reporter,
      flushed: () => durability.upkeep.hurry(),
      resumed: (listener, period) => {
        onTime.resume(listener, period);
        durability.resume(listener, period);
      },
      message: (listener, message) => {
        const key = namespace.toApp(message.key);
        if (key === undefined) return;
        message.key = key;
        onTime.hear(listener, message.db, message.type, key);
        if (message.db === db) durability.hear(listener, message.type, key);
        if (takesDeletions) this.gateOf(listener).push(message);
        else this.pass(message);
      },
    });
  }

  private pass({ db, type, key, fields }: Message): void {
    this.context.reporter.event(db, type, key, fields);
  }

  private gateOf(listener: Listener): RoleGate {
    let gate = this.gates.get(listener);
    if (!gate) {
      gate = new RoleGate(listener.primary, (message) => this.pass(message));
      this.gates.set(listener, gate);
      listener.life.onEnd(() => this.gates.delete(listener));
    }
    return gate;
  }

  private serverProblems(): KeyspaceError[] {
    const { listeners, topology } = this;
    const problems = topology.primaries.map((p) => (listeners?.of(p) ?? p).problem);
    return [topology.problem, ...problems].filter((problem) => !!problem);
  }

  /** Waits until there are no problems, but not for those that waiting cannot mend. */
  private async boot(problems: () => KeyspaceError[], giveUpAt: number): Promise<void> {
    const { bootTimeoutMs, startUnhealthy } = this.context.options;
    for (let open = problems(); open.length > 0 && !this.intake.ended; open = problems()) {
      const lasting = open.find((problem) => !isTransient(problem));
      if (lasting || performance.now() >= giveUpAt) {
        if (startUnhealthy) return;
        if (lasting?.code === 'MISCONFIGURED') throw lasting;
        const fix = 'Check `connection` and the server, or pass startUnhealthy: true';
        throw lasting
          ? new KeyspaceError('MISCONFIGURED', `${lasting.message}. Check this user's permissions`)
          : new KeyspaceError('UNAVAILABLE', `${open[0].message}, for ${bootTimeoutMs} ms. ${fix}`);
      }
      // It may be the backlog that fills the server, and only workers can mend that.
      if (open.some(isOutOfMemory)) void this.durability.upkeep.run();
      await this.intake.pause(BOOT_POLL_MS);
    }
  }
}
