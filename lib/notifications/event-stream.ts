import { setImmediate } from 'node:timers/promises';
import type { Bytes } from '../core/bytes.js';
import type { Interest } from '../core/interest.js';
import type { Lifetime } from '../core/lifetime.js';
import type { EventStore, MemoryBudget } from '../core/memory-budget.js';
import type { Mark, Message } from '../core/message.js';
import type { Namespace } from '../core/namespace.js';
import type { Connection } from '../redis/connection.js';
import type { Primary } from '../redis/primary.js';
import type { Topology } from '../redis/topology.js';
import { DeletionCheck } from './deletion-check.js';
import { parseMark } from './marks.js';

/** What a held event takes in memory, without its key. */
const EVENT_BYTES = 200;

/** An event, or something to do at its place among the events. */
type Item = Message | (() => void);

export interface EventStreamContext {
  namespace: Namespace;
  interests: readonly Interest[];
  budget: MemoryBudget;
  listener: { hear(message: Message): void };
}

/**
 * The events of one subscribed connection, in their order. It holds them until it knows whether the
 * ledger has caused them, and whether a `del` among them is real.
 */
export class EventStream implements EventStore {
  bytes = 0;
  /** All that the server has sent before this moment of `performance.now()` has been passed on. */
  confirmedAt = 0;
  private readonly deletions: DeletionCheck;
  /** What has come since an opening mark. If the script dies, no closing mark follows. */
  private marked: { key: Bytes; mark: Mark; items: Item[] } | undefined;
  /** A `del` that is being checked, and all behind it. */
  private readonly held: Item[] = [];
  /** Ending it ends the wait for verdicts. */
  private judging: Lifetime | undefined;
  private nextSync: Promise<boolean> | undefined;
  private isWatchingMark = false;

  constructor(
    topology: Topology,
    private readonly primary: Primary,
    private readonly connection: Connection,
    private readonly context: EventStreamContext,
  ) {
    const { namespace, interests, budget } = context;
    this.deletions = new DeletionCheck(topology, primary, connection, namespace, interests);
    connection.life.onEnd(budget.register(this));
    connection.life.onEnd(() => {
      this.endMark();
      this.release(Infinity);
    });
  }

  /** Takes an event with its key as the server names it. */
  hear(message: Message): void {
    const { namespace } = this.context;
    if (!this.marked && this.held.length === 0) this.confirmedAt = this.connection.confirmedAt;
    const key = namespace.toApp(message.key);
    if (key !== undefined) {
      message.key = key;
      this.push(message);
    } else if (message.type === 'del' && message.key === this.marked?.key) {
      this.endMark(this.marked.mark);
    } else if (message.type === 'set' && message.key.startsWith(namespace.own)) {
      this.beginMark(message.key);
    }
  }

  push(item: Item): void {
    if (this.marked) this.marked.items.push(item);
    else this.admit(item);
  }

  /** Resolves once all that the server has sent so far is passed on, to whether that is certain. */
  sync(): Promise<boolean> {
    // All callers of one turn share a ping.
    return (this.nextSync ??= setImmediate().then(async () => {
      this.nextSync = undefined;
      const { marked } = this;
      const isAnswered = await this.connection.ping().then(
        () => true,
        () => false,
      );
      if (marked === this.marked) this.endMark();
      await new Promise<void>((resolve) => this.push(resolve));
      return isAnswered && !this.connection.life.ended;
    }));
  }

  /** Passes on what is held without its verdicts, but not just now: an event may be half passed on. */
  shed(): void {
    this.count(-this.bytes);
    this.judging?.end();
  }

  private beginMark(key: Bytes): void {
    this.endMark();
    const mark = parseMark(this.context.namespace.own, key);
    this.marked = mark && { key, mark, items: [] };
    if (this.isWatchingMark) return;
    this.isWatchingMark = true;
    void setImmediate().then(() => {
      this.isWatchingMark = false;
      if (this.marked) void this.sync();
    });
  }

  private endMark(mark?: Mark): void {
    const items = this.marked?.items ?? [];
    this.marked = undefined;
    for (const item of items) {
      // Redis may find a key overdue in the script, which has not recorded that.
      if (typeof item === 'object' && item.type !== 'expired') item.mark = mark;
      this.admit(item);
    }
  }

  private admit(item: Item): void {
    const isSuspect = typeof item === 'object' && this.deletions.suspect(item);
    if (!isSuspect && this.held.length === 0) return this.pass(item);
    if (this.held.push(item) === 1) void this.keepJudging();
    this.count(bytesOf(item));
  }

  private async keepJudging(): Promise<void> {
    // The rest of what the socket has brought shares the round trip.
    await Promise.resolve();
    while (this.held.length > 0) {
      const { length } = this.held;
      const judging = (this.judging = this.connection.life.child());
      await Promise.race([this.deletions.judge(), judging.whenEnded()]);
      this.release(judging.ended ? Infinity : length);
      judging.end();
    }
  }

  private release(count: number): void {
    const items = this.held.splice(0, count);
    const bytes = items.reduce((sum, item) => sum + bytesOf(item), 0);
    this.count(-Math.min(bytes, this.bytes));
    for (const item of items) this.pass(item);
  }

  private pass(item: Item): void {
    if (typeof item === 'function') return item();
    if (item.verdict === 'unproven' && this.primary.isReplica) item.verdict = 'false';
    this.context.listener.hear(item);
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    this.context.budget.add(bytes);
  }
}

function bytesOf(item: Item): number {
  return typeof item === 'object' ? EVENT_BYTES + item.key.length : 0;
}
