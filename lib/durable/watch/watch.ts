import type { Bytes } from '../../core/bytes.js';
import { CachedCheck } from '../../core/cached-check.js';
import type { DurableHandler, KeyWrite } from '../../core/durable.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Namespace } from '../../core/namespace.js';
import type { NodeSubscriber } from '../../notifications/node-subscriber.js';
import type { Consumer } from '../../notifications/sharing/job.js';
import type { Reader } from '../../notifications/sharing/reading.js';
import type { Primary } from '../../redis/primary.js';
import { FIRST_SCAN } from '../../redis/scanner.js';
import { slotOf } from '../../redis/slots.js';
import type { Topology } from '../../redis/topology.js';
import { checkEntries, scanKeys } from './catch-up.js';
import { Echoes } from './echoes.js';
import type { WatchStore } from './watch-store.js';
import { GroupWatcher, type WatcherContext } from './watcher.js';

const RETRY_MS = 1000;
const ROOM_CHECK_MS = 50;
/** For how long a claim waits for events that are on their way. */
const HEARING_MS = 1000;

export interface WatchContext {
  topology: Topology;
  namespace: Namespace;
  /** Resolves once the group is registered. */
  ready: Promise<void>;
  life: Lifetime;
  quotas: WatcherContext['quotas'];
  dropped(count: number): void;
  failed(error: unknown): void;
}

/** One primary, as the group hears it. */
interface Node {
  watcher: GroupWatcher;
  events: CachedCheck;
  /** The period without a gap that is under way, and when it began on the primary's clock. */
  period: { life: Lifetime; since: number } | undefined;
  /** The part of that period in which this instance answers for the keys, and no other does. */
  duty: { life: Lifetime; isChecked: boolean } | undefined;
  /** Lasts while the subscriber hears. Events that find no room end a period before that. */
  hearing: Lifetime | undefined;
  scans: number;
  /** How often events may have been passed over. */
  lapses: number;
}

/**
 * Keeps one group's entries in line with other clients' keys, on all primaries. It does all the
 * reading itself, except while it knows that another instance does.
 */
export class GroupWatch implements Reader {
  private readonly nodes = new Map<Primary, Node>();
  private readonly echoes: Echoes;

  constructor(
    private readonly handler: DurableHandler,
    private readonly store: WatchStore,
    private readonly context: WatchContext,
  ) {
    this.echoes = new Echoes(context.life, (key) => {
      const watcher = this.ownerOf(key);
      // To the instance that reads, this one's writes are like any other client's.
      if (!watcher?.standby.isOn) watcher?.recheck(key);
    });
  }

  get definition(): unknown {
    const { group, patterns, value, beforeMs } = this.handler;
    return [group, patterns.map(({ source }) => source), value, beforeMs];
  }

  consumerFor(subscriber: NodeSubscriber): Consumer {
    const node = this.nodeOf(subscriber);
    return {
      // Its predecessor may have owed readings that no event stands for, so it catches up.
      lead: () => node.duty || this.takeDuty(node),
      follow: (cover) => {
        node.duty?.life.end();
        node.watcher.standby.begin(cover);
      },
      recorded: async () => {
        await node.watcher.flushed();
        return node.lapses + node.watcher.failures;
      },
      isScanning: () => node.scans > 0,
    };
  }

  hear(subscriber: NodeSubscriber, type: string, key: Bytes): void {
    const node = this.nodeOf(subscriber);
    const { watcher } = node;
    if (this.echoes.take(type, key) && !watcher.isFollowing(key)) return;
    if (this.context.quotas.hints.load < 1 || watcher.hasHint(key)) watcher.hear(type, key);
    else this.overflow(node);
  }

  /** The subscriber hears again, for as long as `hearing` lasts. */
  resume(subscriber: NodeSubscriber, hearing: Lifetime): void {
    const node = this.nodeOf(subscriber);
    const life = hearing.child();
    node.hearing = hearing;
    const period = { life, since: subscriber.primary.clock.now() };
    node.period = period;
    node.lapses++;
    life.onEnd(() => node.period === period && (node.period = undefined));
    // The events of this process's writes during the gap will never come.
    this.echoes.giveUp();
    if (!node.watcher.standby.isOn) this.takeDuty(node);
  }

  /** Notes up to where all is recorded, and scans for keys that had no room if there is now. */
  async review(): Promise<void> {
    const reviews = [...this.nodes.values()].map(async (node) => {
      await this.saveCheckpoint(node);
      if (node.duty && node.scans === 0 && (await node.watcher.hasRoomAgain()))
        void this.catchUp(node);
    });
    await Promise.allSettled(reviews);
  }

  /** Resolves when the ledger has all events so far. */
  async flushed(): Promise<void> {
    const flushes = [...this.nodes.values()].map(async (node) => {
      await node.events.pass(1);
      node.watcher.standby.releaseAll();
      await node.watcher.flushed();
      await this.saveCheckpoint(node);
    });
    await Promise.allSettled(flushes);
  }

  /** This process is about to write the key, and to record that itself. */
  expect(write: KeyWrite): void {
    this.echoes.expect(write);
  }

  /** The write that was expected has not taken place, or may not have. */
  withdraw(write: KeyWrite): void {
    this.echoes.withdraw(write);
  }

  async heardAll(primary: Primary): Promise<void> {
    await this.nodes.get(primary)?.events.pass(1);
  }

  isBeingDeleted(key: Bytes): boolean {
    for (const { watcher } of this.nodes.values()) if (watcher.isBeingDeleted(key)) return true;
    return false;
  }

  isInDoubt(primary: Primary, deadline: number): boolean {
    return deadline < (this.nodes.get(primary)?.period?.since ?? Infinity);
  }

  recheck(primary: Primary, key: Bytes): void {
    this.nodes.get(primary)?.watcher.recheck(key);
  }

  claimed(primary: Primary, key: Bytes, time: number): void {
    this.nodes.get(primary)?.watcher.claimed(key, time);
  }

  private nodeOf(subscriber: NodeSubscriber): Node {
    const { primary } = subscriber;
    let node = this.nodes.get(primary);
    if (!node) {
      const { handler, store, context } = this;
      const watcherOf = (other: Primary) => this.nodes.get(other)?.watcher;
      const watcher = new GroupWatcher(subscriber, { ...context, handler, store, watcherOf });
      const ping = async () => subscriber.connection?.ping();
      const events = new CachedCheck(ping, HEARING_MS, context.life);
      const idle = { period: undefined, duty: undefined, hearing: undefined };
      this.nodes.set(primary, (node = { watcher, events, ...idle, scans: 0, lapses: 0 }));
      primary.life.onEnd(() => this.nodes.delete(primary));
    }
    return node;
  }

  /** An event that finds no room may have been a deletion, so it makes a gap like any other. */
  private overflow(node: Node): void {
    this.context.dropped(1);
    node.lapses++;
    if (!node.period) return;
    node.period.life.end();
    void this.resumeWithRoom(node, node.hearing!);
  }

  private async resumeWithRoom(node: Node, hearing: Lifetime): Promise<void> {
    node.scans++;
    while (this.context.quotas.hints.load > 0.5 && !hearing.ended) {
      await hearing.pause(ROOM_CHECK_MS);
    }
    node.scans--;
    if (!hearing.ended) this.resume(node.watcher.subscriber, hearing);
  }

  private ownerOf(key: Bytes): GroupWatcher | undefined {
    const { topology, namespace } = this.context;
    const primary = topology.owner(topology.isCluster ? slotOf(namespace.toServer(key)) : 0);
    return primary && this.nodes.get(primary)?.watcher;
  }

  private takeDuty(node: Node): void {
    if (!node.period) return;
    const duty = { life: node.period.life.child(), isChecked: false };
    node.duty = duty;
    duty.life.onEnd(() => node.duty === duty && (node.duty = undefined));
    void this.catchUp(node);
  }

  private async catchUp(node: Node): Promise<void> {
    const { watcher, duty } = node;
    const { primary } = watcher.subscriber;
    node.scans++;
    await this.context.ready;
    while (duty && !duty.life.ended && primary.connection) {
      try {
        const pace = { connection: primary.connection, share: FIRST_SCAN, life: duty.life };
        if (!duty.isChecked) await checkEntries(watcher, this.store, pace);
        duty.isChecked = true;
        await this.saveCheckpoint(node).catch(() => undefined);
        if (duty.life.ended) break;
        await scanKeys(watcher, this.handler, this.context.namespace, pace);
        break;
      } catch (error) {
        this.context.failed(error);
        await duty.life.pause(RETRY_MS);
      }
    }
    node.scans--;
  }

  /** Every eviction that the facts count has been heard and recorded by the time they are saved. */
  private async saveCheckpoint({ watcher, duty }: Node): Promise<void> {
    const { primary, connection } = watcher.subscriber;
    if (!duty?.isChecked || !connection) return;
    const facts = await this.store.readFacts(primary);
    await connection.ping();
    await watcher.flushed();
    if (!duty.life.ended) await this.store.saveCheckpoint(primary, facts);
  }
}
