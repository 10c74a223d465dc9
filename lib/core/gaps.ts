import type { GapReason, KeyspaceGap } from './events.js';

/** A gap bears the reason that began it, unless one of these explains it better. */
const OVERRIDING: GapReason[] = ['failover', 'startup'];

/** News of one flush, or of one write of the flags, comes from several nodes and by two ways. */
const ECHO_MS = 100;

/** Joins gaps that overlap, and reports them as one when the last has ended. */
export class Gaps {
  private readonly sources = new Set<unknown>();
  private reason: GapReason | undefined;
  private from = Infinity;

  constructor(private readonly report: (gap: KeyspaceGap) => void) {}

  open(source: unknown, reason: GapReason, from: number): void {
    this.sources.add(source);
    this.from = Math.min(this.from, from);
    if (!this.reason || OVERRIDING.indexOf(reason) > OVERRIDING.indexOf(this.reason)) {
      this.reason = reason;
    }
  }

  /** Reports a gap that is already over. */
  missed(reason: GapReason, from: number): void {
    const source = Symbol(reason);
    this.open(source, reason, from);
    setTimeout(() => this.close(source), ECHO_MS).unref();
  }

  /** If the source's gap is open, it lasts at least until the promise has resolved. */
  prolong(source: unknown, until: Promise<unknown>): void {
    if (!this.sources.has(source)) return;
    this.sources.add(until);
    void until.then(() => this.close(until));
  }

  close(source: unknown): void {
    if (!this.sources.delete(source) || this.sources.size > 0) return;
    const gap = { reason: this.reason!, from: new Date(this.from), to: new Date() };
    this.reason = undefined;
    this.from = Infinity;
    this.report(gap);
  }
}
