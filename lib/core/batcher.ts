import Denque from 'denque';

/** Gathers items while a flush is under way, so that batches grow with the load, in order. */
export class Batcher<Item> {
  private readonly items = new Denque<Item>();
  private readonly waiters = new Denque<{ count: number; resolve: () => void }>();
  private pushed = 0;
  private flushedCount = 0;

  constructor(
    private readonly limit: number,
    /** Must not reject. */
    private readonly flush: (items: Item[]) => Promise<void>,
    private readonly onIdle?: () => void,
  ) {}

  push(item: Item): void {
    this.items.push(item);
    if (this.pushed++ === this.flushedCount) process.nextTick(() => void this.run());
  }

  /** Resolves when all that was pushed so far has been flushed. */
  async flushed(): Promise<void> {
    if (this.flushedCount === this.pushed) return;
    await new Promise<void>((resolve) => this.waiters.push({ count: this.pushed, resolve }));
  }

  private async run(): Promise<void> {
    while (this.flushedCount < this.pushed) {
      const length = Math.min(this.limit, this.items.length);
      const batch: Item[] = [];
      while (batch.length < length) batch.push(this.items.shift()!);
      await this.flush(batch);
      this.flushedCount += length;
      while ((this.waiters.peekFront()?.count ?? Infinity) <= this.flushedCount) {
        this.waiters.shift()!.resolve();
      }
    }
    this.onIdle?.();
  }
}

/** A batcher per lane, kept only while it has work. A stuck lane holds up no other. */
export class Lanes<Lane, Item> {
  private readonly batchers = new Map<Lane, Batcher<Item>>();

  constructor(
    private readonly limit: number,
    private readonly flush: (lane: Lane, items: Item[]) => Promise<void>,
  ) {}

  push(lane: Lane, item: Item): void {
    let batcher = this.batchers.get(lane);
    if (!batcher) {
      const flush = (items: Item[]) => this.flush(lane, items);
      batcher = new Batcher(this.limit, flush, () => this.batchers.delete(lane));
      this.batchers.set(lane, batcher);
    }
    batcher.push(item);
  }

  async flushed(): Promise<void> {
    await Promise.all([...this.batchers.values()].map((batcher) => batcher.flushed()));
  }
}
