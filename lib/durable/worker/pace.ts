const MAX_AHEAD = 1024;
const MAX_AHEAD_BYTES = 16 * 1024 * 1024;
const MAX_LATENCY_MS = 200;
/** A crash costs all claimed work an attempt, so only what starts this soon waits in the process. */
const WAIT_MS = 5;
/** The weight of the latest call in the averages. */
const WEIGHT = 1 / 16;

/** Tells from recent calls how much work to claim beyond the free slots, so that none stays idle. */
export class Pace {
  private durationMs = Infinity;
  private bytes = 0;

  constructor(private readonly concurrency: number) {}

  record(durationMs: number, bytes: number): void {
    const weight = this.durationMs === Infinity ? 1 : WEIGHT;
    this.durationMs = weight === 1 ? durationMs : mix(this.durationMs, durationMs, weight);
    this.bytes = mix(this.bytes, bytes, weight);
  }

  /**
   * What the handler gets through while a claim is under way. `stuckMs` is for how long no slot has
   * come free, which shows sooner than any average that calls have become slow.
   */
  ahead(latencyMs: number, stuckMs: number): number {
    const durationMs = Math.max(this.durationMs, stuckMs);
    const windowMs = Math.min(latencyMs, MAX_LATENCY_MS) + (durationMs < WAIT_MS ? WAIT_MS : 0);
    const calls = (this.concurrency * windowMs) / durationMs;
    return Math.floor(Math.min(calls, MAX_AHEAD, MAX_AHEAD_BYTES / this.bytes));
  }
}

function mix(average: number, latest: number, weight: number): number {
  return average + (latest - average) * weight;
}
