import type { Bytes } from '../../core/bytes.js';
import { CONTROL_CHANNEL } from '../../core/channels.js';
import type { MemoryBudget } from '../../core/memory-budget.js';
import type { Message } from '../../core/messages.js';
import type { Namespace } from '../../core/namespace.js';
import type { Connection } from '../../redis/connection.js';
import type { NodeSubscriber } from '../node-subscriber.js';
import { Filter } from './filter.js';
import type { Job } from './job.js';
import { Seat } from './seat.js';

export interface SharingContext {
  namespace: Namespace;
  db: number;
  budget: MemoryBudget;
}

interface Node {
  /** In the order of the jobs. */
  seats: Seat[];
  connection?: Connection;
}

/** Has each job done by one instance per primary. It stores nothing in Redis. */
export class Sharing {
  private readonly nodes = new Map<NodeSubscriber, Node>();
  private isLeaving = false;

  constructor(
    private readonly jobs: readonly Job[],
    private readonly context: SharingContext,
  ) {}

  get isScanning(): boolean {
    return this.seats.some((seat) => seat.isScanning);
  }

  /** Call it whenever events are heard again. Resolves once none of them is passed over. */
  async resume(subscriber: NodeSubscriber): Promise<void> {
    const { connection } = subscriber;
    if (this.jobs.length === 0 || !connection || this.isLeaving) return;
    const node = this.nodes.get(subscriber) ?? this.addNode(subscriber);
    if (node.connection === connection) return;
    node.connection = connection;
    const channels = this.jobs.map((job) => this.channelOf(job, subscriber));
    await Promise.all(node.seats.map((seat, at) => seat.join(connection, channels[at])));
  }

  hear(subscriber: NodeSubscriber, message: Message): void {
    if (this.jobs.length === 0) return;
    for (const seat of this.nodes.get(subscriber)?.seats ?? []) seat.hear(message);
  }

  /** Hands every job over. The subscribers must stay until it resolves. */
  async leave(): Promise<void> {
    this.isLeaving = true;
    await Promise.all(this.seats.map((seat) => seat.leave()));
  }

  abandon(): void {
    for (const seat of this.seats) seat.abandon();
  }

  private get seats(): Seat[] {
    return [...this.nodes.values()].flatMap(({ seats }) => seats);
  }

  private addNode(subscriber: NodeSubscriber): Node {
    const { budget } = this.context;
    const node = {
      seats: this.jobs.map(
        (job) => new Seat(subscriber, { job, filter: Filter.of(job.interests), budget }),
      ),
    };
    this.nodes.set(subscriber, node);
    subscriber.life.onEnd(() => this.nodes.delete(subscriber));
    return node;
  }

  /** A Cluster relays a note to every node, though it concerns one; hence the node's id. */
  private channelOf({ name }: Job, { primary }: NodeSubscriber): Bytes {
    const { db, namespace } = this.context;
    return `${CONTROL_CHANNEL}:${primary.id}/${db}/${namespace.own}/${name}`;
  }
}
