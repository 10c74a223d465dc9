import { type Bytes, hashOf } from '../../core/bytes.js';
import type { EventStore, MemoryBudget } from '../../core/memory-budget.js';
import type { Message } from '../../core/messages.js';
import type { Turn } from '../../core/turn.js';
import type { Mark } from './marks.js';

interface Entry {
  message: Message;
  /** The last note before the event. */
  mark: Mark;
  heardAt: number;
  /** The id of the leader whose event it is, if there is one. */
  owner: string | undefined;
  /** Set while the consumer has it. */
  turn: Turn | undefined;
  isRunning: boolean;
}

/** Events that were given up for lack of memory. */
export interface Loss {
  count: number;
  /** When the first was heard, on the app's clock. */
  from: number;
}

export interface BacklogContext {
  /** This member's id. */
  self: string;
  budget: MemoryBudget;
  ownerOf(message: Message, mark: Mark): string | undefined;
  /** Whether this member can be sure that it has not been replaced as a leader. */
  hasLease(): boolean;
  take(message: Message, turn: Turn): void;
  lost(loss: Loss): void;
  /** An event is gone, and none of this member's own is left. */
  emptied(): void;
}

/** The entry, its message, its turn and its place in the set, besides the key's own bytes. */
const ENTRY_BYTES = 400;
/** How many unfinished keys a note may name. */
const MAX_OPEN_KEYS = 64;

function bytesOf({ key, fields = [] }: Message): number {
  return fields.reduce((sum, field) => sum + field.length + 32, ENTRY_BYTES + key.length);
}

/** The events that are not known to be finished: a member's own, and those it may have to redo. */
export class Backlog implements EventStore {
  bytes = 0;
  private readonly entries = new Set<Entry>();
  /** Per leader, what was given up. It is lost only if that leader goes without finishing it. */
  private readonly atRisk = new Map<string, Loss & { last: Mark }>();
  private readonly unregister: () => void;
  private isServing = false;
  private ownCount = 0;
  private unownedCount = 0;

  constructor(private readonly context: BacklogContext) {
    this.unregister = context.budget.register(this);
  }

  get isEmpty(): boolean {
    return this.entries.size === 0;
  }

  /** The mark of the oldest event. */
  get start(): Mark | undefined {
    return this.find(() => true)?.mark;
  }

  /** The mark of the oldest event that is this member's own. */
  get ownStart(): Mark | undefined {
    if (this.ownCount === 0) return undefined;
    return this.find(({ owner }) => owner === this.context.self)?.mark;
  }

  /** Whether there are events that no leader takes, or that none was there to hear. */
  get hasUnowned(): boolean {
    return this.unownedCount > 0;
  }

  /** The hashes of the first keys with events of this member's own, and where those of more begin. */
  openKeys(): { hashes: number[]; end: Mark | undefined } {
    const keys = new Set<Bytes>();
    const isBeyond = ({ owner, message }: Entry) =>
      owner === this.context.self && keys.add(message.key).size > MAX_OPEN_KEYS;
    const end = this.ownCount > 0 ? this.find(isBeyond)?.mark : undefined;
    return { hashes: Array.from(keys, hashOf), end };
  }

  add(message: Message, mark: Mark): void {
    const owner = this.context.ownerOf(message, mark);
    const entry = { message, mark, heardAt: Date.now(), owner, turn: undefined, isRunning: false };
    this.entries.add(entry);
    this.tally(entry, 1);
    this.count(bytesOf(message));
    if (this.isServing && this.entries.has(entry)) this.offer(entry);
  }

  /** Hands this member's own events to the consumer, now and as they come. */
  serve(): void {
    if (this.isServing) return;
    this.isServing = true;
    for (const entry of this.entries) if (this.isServing) this.offer(entry);
  }

  /** Takes back what the consumer has not begun. */
  hold(): void {
    this.isServing = false;
    for (const entry of this.entries) if (!entry.isRunning) entry.turn = undefined;
  }

  /** Forgets a leader's events that came before the mark, or all of them. */
  forget(leader: string, before = Infinity): void {
    if ((this.atRisk.get(leader)?.last.index ?? Infinity) < before) this.atRisk.delete(leader);
    for (const entry of this.entries) {
      if (entry.mark.index >= before) return;
      if (entry.owner === leader) this.remove(entry);
    }
  }

  /** As `forget`, but it keeps all events of the keys with these hashes, to redo them in order. */
  forgetExcept(leader: string, before: number, hashes: readonly number[]): void {
    const kept = new Set(hashes);
    for (const entry of this.entries) {
      if (entry.mark.index >= before) return;
      if (entry.owner === leader && !kept.has(hashOf(entry.message.key))) this.remove(entry);
    }
  }

  /** Call `serve()` afterwards, if this member is among the new leaders. */
  reassign(leaders: readonly string[]): void {
    const { context } = this;
    if (leaders.includes(context.self)) this.isServing = false;
    else this.hold();
    for (const entry of this.entries) {
      this.tally(entry, -1);
      entry.owner = context.ownerOf(entry.message, entry.mark);
      this.tally(entry, 1);
    }
    for (const [leader, loss] of this.atRisk) {
      if (leaders.includes(leader)) continue;
      this.atRisk.delete(leader);
      context.lost(loss);
    }
  }

  /** The oldest go first: their leader is the most likely to have finished them. */
  shed(bytes: number): void {
    const target = this.bytes - bytes;
    let lost: Loss | undefined;
    for (const entry of this.entries) {
      if (this.bytes <= target) break;
      if (entry.turn) continue;
      const { owner, heardAt: from, mark: last } = entry;
      if (owner === undefined || owner === this.context.self) {
        (lost ??= { count: 0, from }).count++;
      } else {
        const earlier = this.atRisk.get(owner) ?? { count: 0, from };
        this.atRisk.set(owner, { count: earlier.count + 1, from: earlier.from, last });
      }
      this.remove(entry);
    }
    if (lost) this.context.lost(lost);
  }

  /** Empties it for good, and returns the events that were not begun here. */
  close(): Message[] {
    this.hold();
    const open = [...this.entries].filter(({ isRunning }) => !isRunning);
    this.entries.clear();
    this.count(-this.bytes);
    this.unregister();
    return open.map(({ message }) => message);
  }

  private offer(entry: Entry): void {
    if (entry.owner !== this.context.self || entry.turn) return;
    const turn: Turn = {
      begin: () => {
        if (entry.turn === turn && !this.context.hasLease()) this.hold();
        return entry.turn === turn && (entry.isRunning = true);
      },
      end: () => {
        if (entry.turn === turn) this.remove(entry);
      },
    };
    entry.turn = turn;
    this.context.take(entry.message, turn);
  }

  private remove(entry: Entry): void {
    if (!this.entries.delete(entry)) return;
    this.count(-bytesOf(entry.message));
    this.tally(entry, -1);
    if (this.ownCount === 0) this.context.emptied();
  }

  private tally({ owner }: Entry, change: number): void {
    if (owner === this.context.self) this.ownCount += change;
    else if (owner === undefined) this.unownedCount += change;
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    this.context.budget.add(bytes);
  }

  private find(test: (entry: Entry) => boolean): Entry | undefined {
    for (const entry of this.entries) if (test(entry)) return entry;
    return undefined;
  }
}
