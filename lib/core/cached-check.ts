import type { Lifetime } from './lifetime.js';

/**
 * Lets callers wait for a check that began recently. While a check is overdue nobody waits, so that
 * a server which has stopped answering holds up nothing else.
 */
export class CachedCheck {
  private last: { startedAt: number; check?: Promise<unknown>; passed: Promise<void> } = {
    startedAt: -Infinity,
    passed: Promise.resolve(),
  };
  private overdue = 0;
  private hasFailed = false;

  constructor(
    private readonly check: () => Promise<unknown>,
    private readonly timeoutMs: number,
    private readonly life: Lifetime,
  ) {}

  /** Whether the last check has failed, or is overdue. */
  get isFailing(): boolean {
    return this.hasFailed || this.overdue > 0;
  }

  /** A check serves if it began at most that long ago. Never rejects. */
  pass(maxAgeMs: number): Promise<void> {
    const startedAt = performance.now();
    if (this.overdue === 0 && startedAt - this.last.startedAt > maxAgeMs) {
      const check = this.check();
      // Callers that share a check share the wait for it, too.
      if (check !== this.last.check) this.last = { startedAt, check, passed: this.wait(check) };
    }
    return this.last.passed;
  }

  private async wait(check: Promise<unknown>): Promise<void> {
    const ended = Promise.allSettled([check]);
    void ended.then(([{ status }]) => (this.hasFailed = status === 'rejected'));
    // In two halves, so that a stall of this process is not blamed on the server.
    for (let half = 0; half < 2; half++) {
      if (await this.life.within(this.timeoutMs / 2, ended)) return;
    }
    this.overdue++;
    void ended.then(() => this.overdue--);
  }
}
