import { type Bytes, toArgument, toBytes } from '../core/bytes.js';
import { isTransient } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Connection } from '../redis/connection.js';
import { waitOutWritePause } from '../redis/write-pause.js';
import { coveringGlob } from './globs.js';

const PAGE_SIZE = 1000;
/** Where few keys match, round trips are most of a page's time, and longer pages spare them. */
const SPARSE_PAGE_SIZE = 2500;
const SPARSE_MATCHES = 100;
/** Up to here, starting over for a newcomer costs less than a pass of its own is likely to. */
const JOINABLE_KEYS = 100_000;

const START = { cursor: '0', keys: 0, count: PAGE_SIZE };

export interface Visitor {
  /** How its keys begin, as the server names them. */
  prefixes: readonly Bytes[];
  visit(keys: Bytes[]): Promise<void>;
}

/** One `SCAN` over a database, for all visitors that need one at about the same time. */
export class ScanPass {
  /** Ends with the pass, or when no visitor is left. */
  readonly life: Lifetime;
  /** Each with the function that fails it. */
  private readonly visitors = new Map<Visitor, (error: unknown) => void>();
  private position = { ...START };

  constructor(private readonly connection: Connection) {
    this.life = connection.life.child();
  }

  get isJoinable(): boolean {
    return !this.life.ended && this.position.keys < JOINABLE_KEYS;
  }

  /** Starts over, and resolves when the visitor has seen all pages or `life` has ended. */
  async join(visitor: Visitor, life: Lifetime): Promise<void> {
    const visiting = life.child();
    visiting.onEnd(this.life.onEnd(() => visiting.end()));
    this.position = { ...START };
    try {
      await new Promise<void>((resolve, reject) => {
        this.visitors.set(visitor, reject);
        visiting.onEnd(resolve);
      });
      if (this.connection.life.ended && !life.ended) throw this.connection.error;
    } finally {
      visiting.end();
      this.visitors.delete(visitor);
      if (this.visitors.size === 0) this.life.end();
    }
  }

  /** Visits one page, and returns whether more follow. */
  async step(): Promise<boolean> {
    const { connection, position } = this;
    const visitors = [...this.visitors];
    const glob = coveringGlob(visitors.flatMap(([{ prefixes }]) => prefixes));
    const args = [position.cursor, 'match', toArgument(glob), 'count', position.count];
    waitOutWritePause(connection);
    const [next, page] = await connection.sendForBuffers<[Buffer, Buffer[]]>('scan', args);
    const keys = page.map((key) => toBytes(key));
    await Promise.all(
      visitors.map(async ([visitor, fail]) => {
        if (!this.visitors.has(visitor)) return;
        await visitor.visit(keys).catch((error: unknown) => {
          if (isTransient(error)) throw error;
          fail(error);
        });
      }),
    );
    if (position !== this.position) return true;
    position.cursor = next.toString();
    position.keys += position.count;
    position.count = keys.length < SPARSE_MATCHES ? SPARSE_PAGE_SIZE : PAGE_SIZE;
    if (position.cursor === '0') this.life.end();
    return !this.life.ended;
  }

  fail(error: unknown): void {
    for (const fail of this.visitors.values()) fail(error);
  }
}
