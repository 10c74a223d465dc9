import type { Lifetime } from '../core/lifetime.js';
import type { Message } from '../core/message.js';
import type { GroupHost } from '../durable/group-host.js';
import { Reading } from '../durable/watch/reading.js';
import type { Listener, NodeSubscriber } from '../notifications/node-subscriber.js';
import type { ExpiryTimer } from '../on-time/expiry-timer.js';
import { createTimers } from '../on-time/timers.js';
import type { Connection } from '../redis/connection.js';
import { Membership } from '../sharing/membership.js';
import { SharedEvents } from '../sharing/shared-events.js';
import type { EngineContext } from './engine.js';

/** For how long a shared group that cannot join may hold up the expiries of other handlers. */
const JOIN_MS = 2000;

export interface NodeWorkContext extends Pick<EngineContext, 'dispatch' | 'status' | 'budget'> {
  db: number;
  host: GroupHost;
  /** Ends when a shutdown begins. */
  intake: Lifetime;
  primaryCount(): number;
}

/** All that this app does with one primary's events. */
export class NodeWork implements Listener {
  /** By database. */
  private readonly timers: Map<number, ExpiryTimer>;
  readonly reading: Reading;
  private readonly shared: SharedEvents[];
  private readonly sharing: Membership[];
  private readonly readership: Membership | undefined;
  private joined: Connection | undefined;
  private isStopped = false;

  constructor(
    private readonly subscriber: NodeSubscriber,
    private readonly context: NodeWorkContext,
  ) {
    const { dispatch, status, budget, host } = context;
    this.timers = createTimers(subscriber, dispatch.interests, {
      ...context,
      namespace: host.namespace,
    });
    this.reading = new Reading(subscriber, host, [...this.timers.values()]);
    this.shared = dispatch.shared.map(
      (each) => new SharedEvents(each, status, budget, subscriber.life),
    );
    this.sharing = this.shared.map((job) => new Membership(subscriber, job));
    const reads = this.timers.size > 0 || host.watching.length > 0;
    this.readership = reads ? new Membership(subscriber, this.reading) : undefined;
  }

  get isScanning(): boolean {
    return !!this.readership && this.reading.isScanning;
  }

  get deadlineCount(): number {
    return [...this.timers.values()].reduce((sum, timer) => sum + timer.deadlines.size, 0);
  }

  hear(message: Message): void {
    const { db, type, key, fields, verdict } = message;
    const { context } = this;
    for (const job of this.shared) job.hear(message);
    if (db === context.db) this.reading.hear(message);
    if (this.isStopped) return;
    // A false `del` too, since the key has left this primary.
    this.timers.get(db)?.hear(type, key);
    if (verdict !== 'false') context.dispatch.event(db, type, key, fields);
  }

  resume(listening: Lifetime): void {
    const { subscriber, sharing, readership } = this;
    const connection = subscriber.connection!;
    const all = connection === this.joined ? [] : readership ? [...sharing, readership] : sharing;
    const joined = Promise.all(all.map((membership) => membership.join(connection)));
    this.joined = connection;
    if (all.length > 0) this.context.status.gaps.prolong(subscriber, joined);
    this.reading.resume(listening);
    const reading = listening.child();
    reading.onEnd(this.context.intake.onEnd(() => reading.end()));
    const read = () => reading.ended || this.timers.forEach((timer) => void timer.run(reading));
    // A read makes an overdue key expire, and a group gets no event from before it has joined.
    if (sharing.length > 0) void reading.within(JOIN_MS, joined).then(read);
    else read();
  }

  /** Hands the events so far to the handlers, and no later ones. Resolves when the shared ones are through. */
  async stop(): Promise<void> {
    const isLinked = await this.subscriber.syncOrGiveUp();
    this.isStopped = true;
    await Promise.all(this.sharing.map((membership) => membership.leave(isLinked)));
  }

  /** Leaves all that is unfinished to the other instances. */
  async leave(): Promise<void> {
    for (const job of this.shared) job.abandon();
    const left = this.sharing.map((membership) => membership.leave(true));
    await Promise.all([...left, this.reading.finish().then(() => this.readership?.leave(true))]);
  }
}
