import { randomUUID } from 'node:crypto';
import type { Bytes } from '../core/bytes.js';
import type { GapReason } from '../core/events.js';
import { Gaps } from '../core/gaps.js';
import type { Lifetime } from '../core/lifetime.js';
import { NodeSubscriber, type NodeSubscriberContext } from './node-subscriber.js';
import type { Primary } from '../redis/primary.js';
import { SLOT_COUNT, slotOf, tagOf } from '../redis/slots.js';
import type { Topology } from '../redis/topology.js';

/** News of one flush, or of one write of the flags, comes from several nodes and by two ways. */
const ECHO_MS = 100;

type Settings = Omit<NodeSubscriberContext, 'gaps' | 'instance' | 'missed' | 'ownKeyStart'> & {
  ownPrefix: Bytes;
  flushed(): void;
};

/** A subscriber for each primary, as primaries come and go. */
export class NodeSubscribers {
  private readonly byPrimary = new Map<Primary, NodeSubscriber>();
  private readonly context: NodeSubscriberContext;

  constructor(
    private readonly topology: Topology,
    private readonly life: Lifetime,
    settings: Settings,
  ) {
    this.context = {
      ...settings,
      instance: randomUUID(),
      gaps: new Gaps((gap) => life.ended || settings.reporter.gap(gap)),
      missed: (reason, from) => {
        this.missed(reason, from);
        if (reason === 'flush') settings.flushed();
      },
      ownKeyStart: (primary) => this.keyStartOn(primary, settings.ownPrefix),
    };
    for (const primary of topology.primaries) this.add(primary, 0);
    topology.on('added', (primary, since) => life.ended || this.add(primary, since));
    topology.on('grown', (primary) => this.of(primary)?.rescan());
  }

  get all(): NodeSubscriber[] {
    return [...this.byPrimary.values()];
  }

  of(primary: Primary): NodeSubscriber | undefined {
    return this.byPrimary.get(primary);
  }

  /** Reports a gap that is already over. */
  missed(reason: GapReason, from: number): void {
    const source = Symbol(reason);
    this.context.gaps.open(source, reason, from);
    void this.life.pause(ECHO_MS).then(() => this.context.gaps.close(source));
  }

  /** Keeps a gap that is about to end from being reported before the promise has resolved. */
  prolongGap(subscriber: NodeSubscriber, until: Promise<void>): void {
    this.context.gaps.prolong(subscriber, until);
  }

  private add(primary: Primary, since: number): void {
    const life = primary.life.child();
    life.onEnd(this.life.onEnd(() => life.end()));
    const subscriber = new NodeSubscriber(primary, life, this.context);
    this.byPrimary.set(primary, subscriber);
    this.context.gaps.open(subscriber, since === 0 ? 'startup' : 'failover', since);
    life.onEnd(() => {
      this.byPrimary.delete(primary);
      this.context.gaps.close(subscriber);
    });
  }

  private keyStartOn(primary: Primary, ownPrefix: Bytes): Bytes {
    const tag = this.hashTag(primary);
    const start = ownPrefix + tag;
    // Only the first hash tag counts, and the connection's `keyPrefix` may have one.
    return !tag || this.topology.owner(slotOf(start)) === primary ? start : tag + ownPrefix;
  }

  /** Of the primary's last slot, because resharding moves the lowest ones first. */
  private hashTag(primary: Primary): string {
    for (let slot = SLOT_COUNT - 1; this.topology.isCluster && slot >= 0; slot--) {
      if (this.topology.owner(slot) === primary) return `{${tagOf(slot)}}:`;
    }
    return '';
  }
}
