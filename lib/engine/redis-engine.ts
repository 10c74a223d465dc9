import { randomUUID } from 'node:crypto';
import { toBytes } from '../core/bytes.js';
import { type DurableHandler, type KeyStore, watchInterest } from '../core/durable.js';
import { isReply, isTransient, KeyspaceError } from '../core/errors.js';
import { Lifetime } from '../core/lifetime.js';
import { Namespace } from '../core/namespace.js';
import { GroupHost } from '../durable/group-host.js';
import { Admin } from '../durable/groups/admin.js';
import { ChannelPlan } from '../notifications/channels.js';
import { subscribeToPrimaries } from '../notifications/node-subscriber.js';
import { openTopology } from '../redis/cluster-topology.js';
import { checkIsSet } from '../redis/connection-source.js';
import type { Topology } from '../redis/topology.js';
import type { Engine, EngineContext, EngineWork } from './engine.js';
import { NodeWork } from './node-work.js';

/** For how long a shutdown waits for each of its last words with Redis. */
const LAST_WORDS_MS = 2000;

/** Wires the parts that talk to Redis. It connects as soon as it is made. */
export class RedisEngine implements Engine {
  readonly keys: KeyStore;
  readonly groups: Admin;
  private readonly life = new Lifetime();
  private readonly intake = this.life.child();
  private readonly subscribed = this.life.child();
  private readonly namespace: Namespace;
  private readonly topology: Topology;
  private readonly host: GroupHost;
  private readonly nodes = new Set<NodeWork>();

  constructor(private readonly context: EngineContext) {
    const { options, status } = context;
    const { source } = options;
    checkIsSet(options);
    this.namespace = new Namespace(source.keyPrefix, toBytes(options.prefix));
    this.topology = openTopology(source, status, this.life);
    this.host = new GroupHost(this.topology, this.namespace, status, {
      ...options,
      db: source.db,
      intake: this.intake,
      isWorker: options.workers === true,
      memory: context.budget,
      beat: () => this.nodes.forEach(({ reading }) => void reading.review()),
      mayMigrate: true,
      handlers: () => context.durableHandlers(),
    });
    this.keys = this.host.store;
    this.groups = new Admin(this.host.store);
  }

  async start(durable: readonly DurableHandler[]): Promise<void> {
    const { workers, bootTimeoutMs } = this.context.options;
    const giveUpAt = performance.now() + bootTimeoutMs;
    this.host.prepare(durable);
    if (workers) this.listen(durable);
    // In this order, a boot that fails on the flags registers no group.
    await this.boot(giveUpAt);
    this.host.start();
    await this.boot(giveUpAt);
  }

  work(): EngineWork {
    return {
      queues: this.host.queues(),
      deadlines: [...this.nodes].reduce((sum, node) => sum + node.deadlineCount, 0),
      scanning: [...this.nodes].some((node) => node.isScanning),
      unattendedGroups: this.host.unattended,
    };
  }

  async stop(): Promise<void> {
    this.intake.end();
    await Promise.all([...Array.from(this.nodes, (node) => node.stop()), this.host.drained()]);
    await this.unsubscribe();
  }

  async abandon(): Promise<void> {
    await Promise.all([this.life.within(LAST_WORDS_MS, this.host.abandon()), this.unsubscribe()]);
  }

  async close(): Promise<void> {
    await this.life.within(LAST_WORDS_MS, this.host.store.flushed());
    this.life.end();
  }

  private async unsubscribe(): Promise<void> {
    await this.life.within(
      LAST_WORDS_MS,
      Promise.all(Array.from(this.nodes, (node) => node.leave())),
    );
    this.subscribed.end();
  }

  private listen(durable: readonly DurableHandler[]): void {
    const { options, budget, dispatch } = this.context;
    const { db } = options.source;
    const { host, namespace, nodes, intake } = this;
    const watching = host.watching.map(({ handler }) => watchInterest(handler, db));
    const interests = [...dispatch.interests, ...watching];
    const marks = watching.length > 0 ? { ownPrefix: namespace.own, db } : undefined;
    const context = { ...this.context, db, host, intake, primaryCount: () => nodes.size };
    subscribeToPrimaries(this.topology, this.subscribed, {
      plan: new ChannelPlan(interests, namespace.keyPrefix, marks),
      // Groups that do not watch are meant for servers without notifications.
      configure: interests.length === 0 && durable.length > 0 ? 'never' : options.configure,
      fallbackFlags: options.flags,
      instance: randomUUID(),
      namespace,
      db,
      budget,
      flushed: () => host.hurry(),
      listenerFor: (subscriber) => {
        const node = new NodeWork(subscriber, context);
        nodes.add(node);
        subscriber.life.onEnd(() => nodes.delete(node));
        return node;
      },
    });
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
      if (open.some((problem) => isReply(problem, 'OOM'))) this.host.start();
      await status.nextUpdate(this.intake, giveUpAt - performance.now());
    }
  }
}
