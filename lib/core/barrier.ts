import type { Lifetime } from './lifetime.js';

/**
 * Lets callers wait for a check that began just now. While a check is overdue nobody waits, so
 * that a server which has stopped answering holds up nothing else.
 */
export class Barrier {
  private last = { startedAt: -Infinity, passed: Promise.resolve() };
  private overdue = 0;

  constructor(
    private readonly check: () => Promise<unknown>,
    /** For how long a check also serves later callers. */
    private readonly trustMs: number,
    private readonly timeoutMs: number,
    private readonly life: Lifetime,
  ) {}

  /** Never rejects. */
  pass(): Promise<void> {
    const startedAt = performance.now();
    if (this.overdue === 0 && startedAt - this.last.startedAt > this.trustMs) {
      this.last = { startedAt, passed: this.wait() };
    }
    return this.last.passed;
  }

  private async wait(): Promise<void> {
    const ended = Promise.allSettled([this.check()]);
    // In two halves, so that a stall of this process is not blamed on the server.
    for (let half = 0; half < 2; half++) {
      if (await this.life.within(this.timeoutMs / 2, ended)) return;
    }
    this.overdue++;
    void ended.then(() => this.overdue--);
  }
}
