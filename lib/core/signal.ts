import type { Lifetime } from './lifetime.js';

/** Wakes those who wait for something to change, so that they need not poll. */
export class Signal {
  private readonly waits = new Set<Lifetime>();

  /** Resolves at the next `notify()`, at the end of `life`, or after `ms` if that is given. */
  async wait(life: Lifetime, ms?: number): Promise<void> {
    const wait = life.child();
    this.waits.add(wait);
    await (ms === undefined ? wait.whenEnded() : wait.pause(ms));
    this.waits.delete(wait);
    wait.end();
  }

  notify(): void {
    for (const wait of this.waits) wait.end();
  }
}
