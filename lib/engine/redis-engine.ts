import { toBytes } from '../core/bytes.js';
import { ChannelPlan } from '../core/channels.js';
import {
  type DurableHandler,
  type GroupAdmin,
  type KeyStore,
  watchInterest,
} from '../core/durable.js';
import { isOutOfMemory, isTransient, KeyspaceError, refusesWrites } from '../core/errors.js';
import type { Interest } from '../core/interest.js';
import type { Message } from '../core/messages.js';
import { Namespace } from '../core/namespace.js';
import type { Reporter } from '../core/reporter.js';
import { Signal } from '../core/signal.js';
import { GroupHost } from '../durable/group-host.js';
import { Admin } from '../durable/groups/admin.js';
import { OnTime } from '../on-time/on-time.js';
import { ClusterTopology } from '../redis/cluster-topology.js';
import { type ConnectionSource, resolveConnection } from '../redis/connection-source.js';
import { Lifetime } from '../core/lifetime.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import { NodeSubscribers } from '../notifications/node-subscribers.js';
import { RoleGate } from '../notifications/role-gate.js';
import { readingJob } from '../notifications/sharing/reading.js';
import { sharedHandlerJobs } from '../notifications/sharing/shared-handlers.js';
import { Sharing } from '../notifications/sharing/sharing.js';
import { ShardingCheck } from '../redis/sharding-check.js';
import { SingleTopology, type Topology } from '../redis/topology.js';
import type { Engine, EngineContext, EngineStatus } from './engine.js';
import { inspectNodes, type NodeReport } from './node-report.js';

const LAST_WRITES_MS = 2000;
/** For how long a shared group that cannot join may hold up the expiries of other handlers. */
const JOIN_MS = 2000;

/** Wires the parts that talk to Redis. It connects as soon as it is made. */
export class RedisEngine implements Engine {
  readonly keys: KeyStore;
  readonly groups: GroupAdmin;
  private readonly life = new Lifetime();
  private readonly intake = this.life.child();
  private readonly hearing = this.life.child();
  private readonly changes = new Signal();
  private readonly reporter: Reporter;
  private readonly source: ConnectionSource;
  private readonly namespace: Namespace;
  private readonly topology: Topology;
  private readonly host: GroupHost;
  private readonly gates = new Map<NodeSubscriber, RoleGate<Message>>();
  private subscribers: NodeSubscribers | undefined;
  private sharding: ShardingCheck | undefined;
  private onTime: OnTime | undefined;
  private sharing: Sharing | undefined;
  /** Set at shutdown, while the subscribers stay for the shared groups alone. */
  private isLeaving = false;

  constructor(private readonly context: EngineContext) {
    const { options } = context;
    const reporter = (this.reporter = alsoNotifying(context.reporter, this.changes));
    const source = (this.source = resolveConnection(options.connection, options.credentials));
    this.namespace = new Namespace(source.keyPrefix, toBytes(options.prefix));
    this.topology = source.cluster
      ? new ClusterTopology(source.cluster, source, this.life)
      : new SingleTopology(source, this.life);
    this.topology.on('changed', () => reporter.changed());
    this.host = new GroupHost(this.topology, this.namespace, reporter, {
      db: source.db,
      intake: this.intake,
      isWorker: options.workers === true,
      memory: context.budget,
      mayMigrate: !context.keepsFormat,
      budgetBytes: options.ledgerBudgetBytes,
      handlers: () => context.durableHandlers(),
      writeTimeoutMs: options.writeTimeoutMs,
      waitForReplicas: options.waitForReplicas,
      missed: (reason, since) => this.subscribers?.missed(reason, since),
    });
    this.keys = this.host.store;
    this.groups = new Admin(this.host.store);
  }

  async start(interests: readonly Interest[], durable: readonly DurableHandler[]): Promise<void> {
    const { workers, bootTimeoutMs } = this.context.options;
    const giveUpAt = performance.now() + bootTimeoutMs;
    this.host.prepare(durable);
    if (workers) this.listen(interests, durable);
    if (durable.length > 0) {
      const changed = () => this.reporter.changed();
      this.sharding = new ShardingCheck(this.topology, this.namespace.own, changed);
    }
    // In this order, a boot that fails on the flags registers no group.
    await this.boot(() => this.serverProblems().concat(this.sharing?.joining ?? []), giveUpAt);
    this.host.start();
    await this.boot(() => [this.host.blocker ?? []].flat(), giveUpAt);
  }

  status(): EngineStatus {
    const { host, subscribers, topology } = this;
    const nodes = topology.primaries.map((p) => subscribers?.of(p)?.status() ?? p.status());
    const unproven = (subscribers?.all ?? []).filter(({ isUnproven }) => isUnproven);
    const doubt = new KeyspaceError('REFUSED', 'notifications are unverified until one arrives');
    const problems = [
      ...this.serverProblems(),
      ...unproven.map(({ primary }) => primary.describe(doubt)),
      ...host.problems(),
    ].filter(
      (problem, index, all) => all.findIndex((p) => p.message === problem.message) === index,
    );
    const isDown =
      !!host.blocker ||
      nodes.every(({ state }) => state === 'down') ||
      (nodes.length === 1 && problems.some(refusesWrites));
    return {
      state: isDown ? 'down' : problems.length > 0 ? 'degraded' : 'up',
      problems,
      nodes,
      queues: host.queues(),
      deadlines: this.onTime?.deadlineCount ?? 0,
      scanning: !!this.sharing?.isScanning,
      unattendedGroups: host.unattended,
    };
  }

  /** Asks every primary how it is set up. It needs no `start`. */
  inspectNodes(timeoutMs: number): Promise<NodeReport[]> {
    return inspectNodes(this.topology, timeoutMs);
  }

  async stop(): Promise<void> {
    this.intake.end();
    await this.host.stopWatching();
    const held = [...this.gates.values()].map((gate) => gate.flushed());
    this.isLeaving = true;
    const left = Promise.resolve(this.sharing?.leave()).then(() => this.hearing.end());
    await Promise.all([...held, left, this.host.drained()]);
  }

  abandon(): Promise<void> {
    this.sharing?.abandon();
    return this.host.abandon();
  }

  async close(): Promise<void> {
    await this.life.within(LAST_WRITES_MS, this.host.store.flushed());
    this.life.end();
  }

  private listen(plain: readonly Interest[], durable: readonly DurableHandler[]): void {
    const { options, budget } = this.context;
    const { host, namespace, reporter } = this;
    const { db } = this.source;
    const working = options.workers === true ? durable : [];
    const watching = working.filter(({ watch }) => watch).map((group) => watchInterest(group, db));
    const interests = [...plain, ...watching];
    const onTime = (this.onTime = new OnTime(plain, namespace, reporter, budget));
    const jobs = sharedHandlerJobs(plain, this.context.dispatch, reporter, (reason, from) =>
      this.subscribers?.missed(reason, from),
    );
    const hasSharedHandlers = jobs.length > 0;
    const readers = [...(onTime.isNeeded ? [onTime] : []), ...host.readers];
    if (readers.length > 0) jobs.push(readingJob(readers));
    const changed = () => reporter.changed();
    const sharing = (this.sharing = new Sharing(jobs, { namespace, db, budget, changed }));
    const takesDeletions = plain.some((interest) => interest.takes('del'));
    this.subscribers = new NodeSubscribers(this.topology, this.hearing, {
      plan: new ChannelPlan(interests, namespace.keyPrefix),
      // Groups that do not watch are meant for servers without notifications.
      configure: interests.length === 0 && durable.length > 0 ? 'never' : options.configure,
      fallbackFlags: options.flags,
      ownPrefix: namespace.own,
      db,
      reporter,
      flushed: () => host.hurry(),
      resumed: (subscriber, period) => {
        host.resume(subscriber, period);
        const joined = sharing.resume(subscriber);
        if (jobs.length > 0) this.subscribers?.prolongGap(subscriber, joined);
        const read = () => period.ended || onTime.resume(subscriber, period);
        // A read makes an overdue key expire, and a group gets no event from before it has joined.
        if (hasSharedHandlers) void period.within(JOIN_MS, joined).then(read);
        else read();
      },
      message: (subscriber, message) => {
        const key = namespace.toApp(message.key);
        if (key === undefined) return;
        message.key = key;
        sharing.hear(subscriber, message);
        if (this.isLeaving) return;
        onTime.hear(subscriber, message.db, message.type, key);
        if (message.db === db) host.hear(subscriber, message.type, key);
        if (takesDeletions) this.gateOf(subscriber).push(message);
        else this.pass(message);
      },
    });
  }

  private pass({ db, type, key, fields }: Message): void {
    this.context.dispatch.event(db, type, key, fields, true);
  }

  private gateOf(subscriber: NodeSubscriber): RoleGate<Message> {
    let gate = this.gates.get(subscriber);
    if (!gate) {
      gate = new RoleGate<Message>(subscriber.primary, (message) => this.pass(message));
      this.gates.set(subscriber, gate);
      subscriber.life.onEnd(() => this.gates.delete(subscriber));
    }
    return gate;
  }

  private serverProblems(): KeyspaceError[] {
    const { subscribers, topology } = this;
    const problems = topology.primaries.map((p) => (subscribers?.of(p) ?? p).problem);
    const unshared = this.sharing?.problems ?? [];
    return [topology.problem, ...problems, ...unshared, this.sharding?.problem].filter((p) => !!p);
  }

  /** Waits until there are no problems, but not for those that waiting cannot mend. */
  private async boot(problems: () => KeyspaceError[], giveUpAt: number): Promise<void> {
    const { bootTimeoutMs, startUnhealthy } = this.context.options;
    for (let open = problems(); open.length > 0 && !this.intake.ended; open = problems()) {
      const lasting = open.find((problem) => !isTransient(problem));
      if (lasting || performance.now() >= giveUpAt) {
        if (startUnhealthy) return;
        if (lasting?.code === 'MISCONFIGURED' || lasting?.code === 'INTERNAL') throw lasting;
        const fix = 'Check `connection` and the server, or pass startUnhealthy: true';
        throw lasting
          ? new KeyspaceError('MISCONFIGURED', `${lasting.message}. Check this user's permissions`)
          : new KeyspaceError('UNAVAILABLE', `${open[0].message}, for ${bootTimeoutMs} ms. ${fix}`);
      }
      // It may be the backlog that fills the server, and only workers can mend that.
      if (open.some(isOutOfMemory)) this.host.start();
      await this.changes.wait(this.intake, giveUpAt - performance.now());
    }
  }
}

/** The reporter, whose `changed()` also wakes those who wait on the signal. */
function alsoNotifying(reporter: Reporter, signal: Signal): Reporter {
  const changed = () => {
    reporter.changed();
    signal.notify();
  };
  return new Proxy(reporter, {
    get: (target, member): unknown =>
      member === 'changed' ? changed : Reflect.get(target, member),
  });
}
