import type { Lifetime } from '../../core/lifetime.js';
import type { Consumer } from './job.js';

/** Runs a consumer's catch-up while this instance is in charge, and knows whether one is owed. */
export class CatchUp {
  /** Whether one is running, or was cut short. */
  isDue = false;
  /** Lasts while this instance is in charge. */
  private term: Lifetime | undefined;
  private isRunning = false;
  private requests = 0;

  constructor(private readonly consumer: Consumer) {}

  get isInCharge(): boolean {
    return !!this.term && !this.term.ended;
  }

  start(term: Lifetime, hasGap: boolean): void {
    this.term = term;
    this.isDue = this.isRunning = false;
    if (hasGap) this.request();
  }

  stop(): void {
    this.term?.end();
  }

  /** One that is under way may have passed what was missed, so another follows it. */
  request(): void {
    const { term } = this;
    if (!term || term.ended || !this.consumer.catchUp) return;
    this.isDue = true;
    this.requests++;
    if (!this.isRunning) void this.run(term);
  }

  private async run(term: Lifetime): Promise<void> {
    this.isRunning = true;
    for (let served = 0; served !== this.requests;) {
      served = this.requests;
      await this.consumer.catchUp?.(term);
      if (term.ended) return;
    }
    this.isDue = this.isRunning = false;
  }
}
