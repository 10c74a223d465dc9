/** Something that keeps events in memory, and can give them up. */
export interface EventStore {
  readonly bytes: number;
  /** Gives up events worth at least that much, or all that it can. */
  shed(bytes: number): void;
}

/**
 * The memory that deadlines and events may take together. Deadlines keep to half of it by
 * themselves, since a scan finds again what they leave out. Events may have all the rest.
 */
export class MemoryBudget {
  /** What waits for keys that are read later take. They keep to an eighth by themselves. */
  throttled = 0;
  private used = 0;
  private readonly stores = new Set<EventStore>();
  private isShedding = false;

  constructor(readonly limit: number) {}

  get deadlineLimit(): number {
    return this.limit / 2;
  }

  /** Returns the function that takes the store off again. */
  register(store: EventStore): () => void {
    this.stores.add(store);
    return () => void this.stores.delete(store);
  }

  /** Counts memory that was taken, or freed if negative. */
  add(bytes: number): void {
    this.used += bytes;
    if (bytes > 0 && this.used > this.limit && !this.isShedding) this.shed();
  }

  /** Frees a hundredth more than it must, so that the next event need not search again. */
  private shed(): void {
    this.isShedding = true;
    for (const store of [...this.stores].sort((a, b) => b.bytes - a.bytes)) {
      const excess = this.used - 0.99 * this.limit;
      if (excess > 0 && store.bytes > 0) store.shed(excess);
    }
    this.isShedding = false;
  }
}
