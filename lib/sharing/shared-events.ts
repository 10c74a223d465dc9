import type { SharedHandler } from '../core/dispatch.js';
import { matchEvent } from '../core/interest.js';
import type { Lifetime } from '../core/lifetime.js';
import type { EventStore, MemoryBudget } from '../core/memory-budget.js';
import type { Message } from '../core/message.js';
import type { Status } from '../core/status.js';
import { digestOf, type Job, type Progress, type Term } from './job.js';

/** The entry, its message, its permit and its place in the set, besides the key's own bytes. */
const ENTRY_BYTES = 400;
/** How many unfinished events a leader looks at for a report, and for its last one. */
const [MAX_REPORTED, MAX_LAST_REPORTED] = [2000, 200_000];

interface Entry {
  message: Message;
  position: number;
  /** On the app's clock. */
  heardAt: number;
}

/** A shared handler's events from one primary, until they are known to be finished. */
export class SharedEvents implements Job, EventStore {
  /** Long, because a leader that is replaced by mistake has its calls repeated. */
  readonly timeoutMs = 5000;
  readonly name: string;
  readonly handler: string;
  position = 0;
  since = 0;
  bytes = 0;
  private readonly entries = new Set<Entry>();
  private readonly running = new Set<Entry>();
  /** Lasts while new events are kept. */
  private keeping: Lifetime | undefined;
  /** The position at which that has last ended, while it does not last. */
  private keptUntil = 0;
  private term: Term | undefined;
  /** What a follower has given up. It is lost only if the leader goes without finishing it. */
  private atRisk: { count: number; from: number } | undefined;
  private drained: (() => void) | undefined;
  private isAbandoned = false;

  constructor(
    private readonly shared: SharedHandler,
    private readonly status: Status,
    private readonly budget: MemoryBudget,
    life: Lifetime,
  ) {
    const wanted = shared.interests.map(({ dbs, patterns, named }) => [
      dbs,
      patterns.map(({ source }) => source),
      named,
    ]);
    this.name = `${digestOf(wanted)}/shared/${shared.group}`;
    this.handler = shared.interests[0].handler;
    life.onEnd(budget.register(this));
  }

  hear(message: Message): void {
    if (!matchEvent(this.shared.interests, message)) return;
    // Instances may judge a `del` differently, so a false one is counted too.
    const position = this.position++;
    if (this.keeping?.ended !== false) return;
    this.keptUntil = this.position;
    if (message.verdict === 'false') return;
    const entry = { message, position, heardAt: Date.now() };
    this.entries.add(entry);
    this.count(bytesOf(message));
    if (this.entries.has(entry)) this.give(entry);
  }

  join(life: Lifetime): void {
    this.keeping = life.child();
    this.since = this.keptUntil = this.position;
  }

  lead(term: Term): void {
    if (this.isAbandoned) return;
    this.term = term;
    this.reportLoss();
    for (const entry of this.entries) this.give(entry);
  }

  progress(isLast: boolean): Progress {
    const open: Progress['open'] = [];
    const progress = { since: this.since, until: this.keptUntil, open, isScanning: false };
    let left = isLast ? MAX_LAST_REPORTED : MAX_REPORTED;
    for (const { position } of this.entries) {
      if (position < this.since) continue;
      if (left-- === 0) return { ...progress, until: position };
      const last = open.at(-1);
      if (last?.[1] === position) last[1]++;
      else open.push([position, position + 1]);
    }
    return progress;
  }

  follow({ since, until, open }: Progress, isUnbroken: boolean): void {
    if (!isUnbroken) this.reportLoss();
    else if ((open[0]?.[0] ?? until) >= this.since) this.atRisk = undefined;
    let range = 0;
    for (const entry of this.entries) {
      const { position } = entry;
      // Positions from an earlier connection say nothing of what others have heard.
      if (position < Math.max(since, this.since)) {
        if (isUnbroken) this.remove(entry);
        else this.handleAlone(entry);
        continue;
      }
      if (position >= until) return;
      while (open[range]?.[1] <= position) range++;
      if (!(open[range]?.[0] <= position)) this.remove(entry);
    }
  }

  drain(): Promise<void> {
    this.keeping?.end();
    return new Promise((resolve) => {
      this.drained = resolve;
      if (this.entries.size === 0 || this.isAbandoned) resolve();
    });
  }

  workAlone(): void {
    this.term?.life.end();
    if (!this.isAbandoned) for (const entry of this.entries) this.handleAlone(entry);
  }

  /** Leaves what is unfinished to the other instances. */
  abandon(): void {
    this.isAbandoned = true;
    this.term?.life.end();
    this.drained?.();
  }

  /** The oldest go first: the leader is the most likely to have finished them. */
  shed(bytes: number): void {
    // A leader's events wait in the handler's queue, which gives them up itself.
    if (this.term?.life.ended === false) return;
    const target = this.bytes - bytes;
    for (const entry of this.entries) {
      if (this.bytes <= target) return;
      (this.atRisk ??= { count: 0, from: entry.heardAt }).count++;
      this.since = Math.max(this.since, entry.position + 1);
      this.remove(entry);
    }
  }

  private give(entry: Entry): void {
    const { term } = this;
    if (!term || term.life.ended || this.running.has(entry)) return;
    this.shared.take(entry.message, {
      begin: () => {
        // A leader that wakes from a freeze must hear whether it has been replaced.
        if (performance.now() >= term.leaseEnd) term.life.end();
        return !term.life.ended && !!this.running.add(entry);
      },
      end: () => {
        if (this.running.delete(entry) || !term.life.ended) this.remove(entry);
      },
    });
  }

  private handleAlone(entry: Entry): void {
    this.remove(entry);
    if (!this.running.has(entry)) this.shared.take(entry.message);
  }

  private remove(entry: Entry): void {
    if (this.entries.delete(entry)) this.count(-bytesOf(entry.message));
    if (this.entries.size === 0) this.drained?.();
  }

  private reportLoss(): void {
    if (!this.atRisk) return;
    this.status.counters.dropped += this.atRisk.count;
    this.status.gaps.missed('overflow', this.atRisk.from);
    this.atRisk = undefined;
  }

  private count(bytes: number): void {
    this.bytes += bytes;
    this.budget.add(bytes);
  }
}

function bytesOf({ key, fields = [] }: Message): number {
  return fields.reduce((sum, field) => sum + field.length + 32, ENTRY_BYTES + key.length);
}
