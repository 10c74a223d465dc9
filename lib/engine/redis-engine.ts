import { randomUUID } from 'node:crypto';
import { toBytes } from '../core/bytes.js';
import { ChannelPlan } from '../core/channels.js';
import { type DurableHandler, type GroupAdmin, watchInterest } from '../core/durable.js';
import { isOutOfMemory, isTransient, KeyspaceError } from '../core/errors.js';
import { Lifetime } from '../core/lifetime.js';
import type { Message } from '../core/messages.js';
import { Namespace } from '../core/namespace.js';
import { GroupHost } from '../durable/group-host.js';
import { Admin } from '../durable/groups/admin.js';
import type { RedisStore } from '../durable/redis-store/redis-store.js';
import { type NodeSubscriber, subscribeToPrimaries } from '../notifications/node-subscriber.js';
import { RoleGate } from '../notifications/role-gate.js';
import { readingJob } from '../notifications/sharing/reading.js';
import { sharedHandlerJob } from '../notifications/sharing/shared-handlers.js';
import { Sharing } from '../notifications/sharing/sharing.js';
import { OnTime } from '../on-time/on-time.js';
import { ClusterTopology } from '../redis/cluster-topology.js';
import { type ConnectionSource, resolveConnection } from '../redis/connection-source.js';
import { checkSharding } from '../redis/sharding-check.js';
import { SingleTopology, type Topology } from '../redis/topology.js';
import type { Engine, EngineContext, EngineWork } from './engine.js';
import { inspectNodes, type NodeReport } from './node-report.js';

const LAST_WRITES_MS = 2000;
/** For how long a shared group that cannot join may hold up the expiries of other handlers. */
const JOIN_MS = 2000;

/** Wires the parts that talk to Redis. It connects as soon as it is made. */
export class RedisEngine implements Engine {
  readonly keys: RedisStore;
  readonly groups: GroupAdmin;
  private readonly life = new Lifetime();
  private readonly intake = this.life.child();
  private readonly hearing = this.life.child();
  private readonly source: ConnectionSource;
  private readonly namespace: Namespace;
  private readonly topology: Topology;
  private readonly host: GroupHost;
  private readonly gates = new Map<NodeSubscriber, RoleGate<Message>>();
  private onTime: OnTime | undefined;
  private sharing: Sharing | undefined;
  /** Set at shutdown, while the subscribers stay for the shared groups alone. */
  private isLeaving = false;

  constructor(private readonly context: EngineContext) {
    const { options, status } = context;
    const source = (this.source = resolveConnection(options.connection, options.credentials));
    this.namespace = new Namespace(source.keyPrefix, toBytes(options.prefix));
    this.topology = source.cluster
      ? new ClusterTopology(source.cluster, source, status, this.life)
      : new SingleTopology(source, status, this.life);
    this.host = new GroupHost(this.topology, this.namespace, status, {
      db: source.db,
      intake: this.intake,
      isWorker: options.workers === true,
      memory: context.budget,
      mayMigrate: !context.keepsFormat,
      budgetBytes: options.ledgerBudgetBytes,
      handlers: () => context.durableHandlers(),
      writeTimeoutMs: options.writeTimeoutMs,
      waitForReplicas: options.waitForReplicas,
    });
    this.keys = this.host.store;
    this.groups = new Admin(this.host.store);
  }

  async start(durable: readonly DurableHandler[]): Promise<void> {
    const { workers, bootTimeoutMs } = this.context.options;
    const giveUpAt = performance.now() + bootTimeoutMs;
    this.host.prepare(durable);
    if (workers) this.listen(durable);
    if (durable.length > 0) void checkSharding(this.topology, this.namespace.own);
    // In this order, a boot that fails on the flags registers no group.
    await this.boot(giveUpAt);
    this.host.start();
    await this.boot(giveUpAt);
  }

  work(): EngineWork {
    return {
      queues: this.host.queues(),
      deadlines: this.onTime?.deadlineCount ?? 0,
      scanning: !!this.sharing?.isScanning,
      unattendedGroups: this.host.unattended,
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

  private listen(durable: readonly DurableHandler[]): void {
    const { options, budget, status, dispatch } = this.context;
    const { host, namespace } = this;
    const { db } = this.source;
    const plain = dispatch.interests;
    const working = options.workers === true ? durable : [];
    const watching = working.filter(({ watch }) => watch).map((group) => watchInterest(group, db));
    const interests = [...plain, ...watching];
    const onTime = (this.onTime = new OnTime(plain, namespace, status, budget));
    const jobs = dispatch.shared.map((handler) => sharedHandlerJob(handler, status));
    const readers = [...(onTime.isNeeded ? [onTime] : []), ...host.readers];
    if (readers.length > 0) jobs.push(readingJob(readers));
    const sharing = (this.sharing = new Sharing(jobs, { namespace, db, budget }));
    const takesDeletions = plain.some((interest) => interest.takes('del'));
    subscribeToPrimaries(this.topology, this.hearing, {
      plan: new ChannelPlan(interests, namespace.keyPrefix),
      // Groups that do not watch are meant for servers without notifications.
      configure: interests.length === 0 && durable.length > 0 ? 'never' : options.configure,
      fallbackFlags: options.flags,
      instance: randomUUID(),
      namespace,
      db,
      flushed: () => host.hurry(),
      resumed: (subscriber, period) => {
        host.resume(subscriber, period);
        const joined = sharing.resume(subscriber);
        if (jobs.length > 0) status.gaps.prolong(subscriber, joined);
        const read = () => period.ended || onTime.resume(subscriber, period);
        // A read makes an overdue key expire, and a group gets no event from before it has joined.
        if (dispatch.shared.length > 0) void period.within(JOIN_MS, joined).then(read);
        else read();
      },
      message: (subscriber, message) => {
        const { type, key } = message;
        sharing.hear(subscriber, message);
        if (this.isLeaving) return;
        onTime.hear(subscriber, message.db, type, key);
        if (message.db === db) host.hear(subscriber, type, key);
        if (takesDeletions) this.gateOf(subscriber).push(message);
        else dispatch.event(message.db, type, key, message.fields);
      },
    });
  }

  private gateOf(subscriber: NodeSubscriber): RoleGate<Message> {
    let gate = this.gates.get(subscriber);
    if (!gate) {
      gate = new RoleGate<Message>(subscriber.primary, ({ db, type, key, fields }) =>
        this.context.dispatch.event(db, type, key, fields),
      );
      this.gates.set(subscriber, gate);
      subscriber.life.onEnd(() => this.gates.delete(subscriber));
    }
    return gate;
  }

  /** Waits until there are no problems, but not for those that waiting cannot mend. */
  private async boot(giveUpAt: number): Promise<void> {
    const { status, options } = this.context;
    const { bootTimeoutMs, startUnhealthy } = options;
    for (let open; (open = status.blockers).length > 0 && !this.intake.ended;) {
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
      await status.nextUpdate(this.intake, giveUpAt - performance.now());
    }
  }
}
