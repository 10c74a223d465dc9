import { deadlineOf } from './orders.js';

// `Date.now()` is the server's clock too, but only to the millisecond. Catch it as it ticks.
const clockOffset = (() => {
  // Its first call loads a module, which takes milliseconds.
  performance.now();
  const before = Date.now();
  while (Date.now() === before);
  return Date.now() - performance.now();
})();

/** Counts a contender's handler calls, as cheaply as it can. */
export class Tally {
  count = 0;
  #startedAt = 0;
  #firstAt = 0;
  #lastAt = 0;
  #lateness = [];
  #plan;
  #target = Infinity;

  /** The contender's code is loaded, and it is about to connect. */
  start() {
    this.#startedAt = performance.now();
  }

  summary() {
    return {
      bootMs: this.#firstAt - this.#startedAt,
      ms: this.#lastAt - this.#firstAt,
      lateness: this.#lateness,
    };
  }

  /** With a plan, each call's lateness is kept. */
  reset({ target = Infinity, plan } = {}) {
    this.count = 0;
    this.#lateness = [];
    this.#plan = plan;
    this.#target = target;
  }

  get needsIds() {
    return this.#plan !== undefined;
  }

  add(id) {
    if (++this.count === 1) this.#firstAt = performance.now();
    if (this.count === this.#target) this.#lastAt = performance.now();
    if (!this.#plan) return;
    this.#lateness.push(clockOffset + performance.now() - deadlineOf(this.#plan, id));
  }
}
