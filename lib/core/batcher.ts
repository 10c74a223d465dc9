import Denque from 'denque';

/** Gathers items while a flush is under way, so that batches grow with the load, in order. */
export class SerialBatcher<Item> {
  private readonly items = new Denque<Item>();
  private readonly waiters = new Denque<{ count: number; resolve: () => void }>();
  private pushed = 0;
  private flushedCount = 0;
  private isRunning = false;

  constructor(
    private readonly limit: number,
    /** Must not reject. */
    private readonly flush: (items: Item[]) => Promise<void>,
  ) {}

  push(item: Item): void {
    this.items.push(item);
    this.pushed++;
    if (!this.isRunning) process.nextTick(() => void this.run());
    this.isRunning = true;
  }

  /** Gives up the items whose flush has not begun. */
  clear(): void {
    this.flushedCount += this.items.length;
    this.items.clear();
  }

  /** Resolves when all that was pushed so far has been flushed. */
  async flushed(): Promise<void> {
    if (!this.isRunning) return;
    await new Promise<void>((resolve) => this.waiters.push({ count: this.pushed, resolve }));
  }

  private async run(): Promise<void> {
    do {
      const length = Math.min(this.limit, this.items.length);
      const batch: Item[] = [];
      while (batch.length < length) batch.push(this.items.shift()!);
      await this.flush(batch);
      this.flushedCount += length;
      while ((this.waiters.peekFront()?.count ?? Infinity) <= this.flushedCount) {
        this.waiters.shift()!.resolve();
      }
    } while (this.items.length > 0);
    this.isRunning = false;
  }
}

/** Gathers the items of one turn of the event loop by lane. Flushes may overlap. */
export class TickBatcher<Lane, Item> {
  private lanes = new Map<Lane, Item[]>();
  private readonly flushes = new Set<Promise<unknown>>();

  constructor(
    /** Must not reject. */
    private readonly flush: (lane: Lane, items: Item[]) => Promise<unknown>,
    /** A lane with this many items does not wait for the end of the turn. */
    private readonly limit = () => Infinity,
  ) {}

  push(lane: Lane, item: Item): void {
    if (this.lanes.size === 0) setImmediate(() => this.run());
    const items = this.lanes.get(lane);
    if (!items) this.lanes.set(lane, [item]);
    else if (items.push(item) >= this.limit()) this.run();
  }

  /** Resolves when all that was pushed so far has been flushed. */
  async flushed(): Promise<void> {
    this.run();
    await Promise.all(this.flushes);
  }

  private run(): void {
    const { lanes } = this;
    if (lanes.size === 0) return;
    this.lanes = new Map();
    const all = Promise.all(Array.from(lanes, ([lane, items]) => this.flush(lane, items)));
    this.flushes.add(all);
    void all.then(() => this.flushes.delete(all));
  }
}

export function chunksOf<Item>(items: Item[], size: number): Item[][] {
  if (items.length <= size) return items.length > 0 ? [items] : [];
  const count = Math.ceil(items.length / size);
  return Array.from({ length: count }, (_, index) => items.slice(index * size, (index + 1) * size));
}

export function groupBy<Item, Key>(items: Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
