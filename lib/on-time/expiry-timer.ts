import { SerialBatcher } from '../core/batcher.js';
import { type Bytes, toArgument } from '../core/bytes.js';
import { asKeyspaceError, hasCode, isReply, stackOf } from '../core/errors.js';
import { DEADLINE_EVENTS, REMOVALS } from '../core/event-types.js';
import type { Lifetime } from '../core/lifetime.js';
import type { MemoryBudget } from '../core/memory-budget.js';
import type { Namespace } from '../core/namespace.js';
import type { Pattern } from '../core/pattern.js';
import { PatternIndex } from '../core/pattern-index.js';
import type { Status } from '../core/status.js';
import { timings } from '../core/timings.js';
import type { NodeSubscriber } from '../notifications/node-subscriber.js';
import { FIRST_SCAN, REPEATED_SCAN } from '../notifications/scanner.js';
import type { Connection } from '../redis/connection.js';
import type { Primary } from '../redis/primary.js';
import { waitOutWritePause } from '../redis/write-pause.js';
import { bytesOf } from './deadline-heap.js';
import { Deadlines } from './deadlines.js';

const BATCH_SIZE = 256;
/** Timers are set anew this often, since the two clocks drift and a TTL may be years. */
const MAX_SLEEP_MS = 1000;
const MISSING = -2;
/** The part of the capacity that is kept for keys that wait to be read. */
const UNREAD_PART = 1 / 8;

export interface ExpiryTimerContext {
  db: number;
  patterns: readonly Pattern[];
  namespace: Namespace;
  status: Status;
  budget: MemoryBudget;
  /** The bytes that it may take. */
  capacity: () => number;
}

/** Reads each key of one database just after its deadline, which makes Redis expire it at once. */
export class ExpiryTimer {
  readonly deadlines: Deadlines;
  private readonly primary: Primary;
  private readonly index: PatternIndex<true>;
  private readonly unread = new Set<Bytes>();
  private readonly reads = new SerialBatcher<Bytes>(BATCH_SIZE, (keys) => {
    for (const key of keys) {
      this.unread.delete(key);
      this.unreadBytes -= bytesOf(key);
    }
    return this.learn(keys);
  });
  /** Set only while events are heard: a read at another time would expire a key unheard. */
  private connection: Connection | undefined;
  private timer: NodeJS.Timeout | undefined;
  private wakeAt = Infinity;
  /** Lasts until the first scan since a gap is through. */
  private firstScan: Lifetime | undefined;
  private unreadBytes = 0;
  /** Whether events have outrun the reads since the last scan began. */
  private hasSkipped = false;
  /** What the budget has been told. */
  private countedBytes = 0;
  private isClosed = false;

  constructor(
    private readonly subscriber: Pick<NodeSubscriber, 'primary' | 'scanner' | 'hearsDeadlines'>,
    private readonly context: ExpiryTimerContext,
  ) {
    this.primary = subscriber.primary;
    this.deadlines = new Deadlines(() => (1 - UNREAD_PART) * context.capacity());
    this.index = new PatternIndex<true>().add(context.patterns, true);
  }

  /** Instances share a leader only if they agree in it. */
  get definition(): unknown {
    return [this.context.db, this.context.patterns.map(({ source }) => source)];
  }

  get isScanning(): boolean {
    return !!this.firstScan && !this.firstScan.ended;
  }

  /** Gives its memory back to the budget. */
  close(): void {
    this.isClosed = true;
    this.count();
  }

  hear(type: string, key: Bytes): void {
    if (REMOVALS.has(type)) {
      const at = this.deadlines.delete(key);
      if (at !== undefined && type === 'expired') {
        this.context.status.lateness?.(this.primary.clock.now() - at);
      }
    } else if (DEADLINE_EVENTS.has(type) && this.wants(key) && !this.unread.has(key)) {
      if (this.unreadBytes < UNREAD_PART * this.context.capacity()) {
        this.unreadBytes += bytesOf(key);
        this.unread.add(key);
        this.reads.push(key);
      } else {
        this.hasSkipped = true;
      }
    }
  }

  /** Works for as long as `listening` lasts. Never rejects. */
  async run(listening: Lifetime): Promise<void> {
    const firstScan = (this.firstScan = listening.child());
    listening.onEnd(() => {
      this.connection = undefined;
      clearTimeout(this.timer);
    });
    try {
      const connection = await this.primary.connectionTo(this.context.db);
      if (listening.ended) return;
      this.connection = connection;
      this.wakeAt = Infinity;
      this.arm();
      await this.keepScanning(connection, listening);
    } catch (error) {
      this.warnIfRefused(error);
      const { code, cause } = asKeyspaceError(error);
      if (code === 'INTERNAL') {
        const effect = 'The scan for deadlines has failed, so expiries may be late';
        this.context.status.warnOnce(`${effect}: ${stackOf(cause)}`);
      }
      firstScan.end();
    }
  }

  private async keepScanning(connection: Connection, life: Lifetime) {
    const { namespace, patterns, status } = this.context;
    const { clock } = this.primary;
    const { scanner, hearsDeadlines } = this.subscriber;
    for (let share = FIRST_SCAN; !life.ended;) {
      const startedAt = performance.now();
      this.deadlines.reopen();
      this.hasSkipped = false;
      await scanner.scan({ connection, share, life }, namespace, patterns, (keys) =>
        this.learn(keys.filter((key) => this.wants(key))),
      );
      if (life.ended) return;
      this.firstScan?.end();
      if (!hearsDeadlines) {
        status.warnOnce(
          'New deadlines are found by a repeating scan, so a short TTL may be late by one round. ' +
            'Flag "g" in notify-keyspace-events, and access to its channels, mends that',
        );
      }
      // What was turned away is looked for again early enough for a slow scan to find it.
      const slowScanMs = ((performance.now() - startedAt) * share) / REPEATED_SCAN;
      const timeLeft = () => this.deadlines.horizon - clock.now();
      const isDue = () => this.hasSkipped || timeLeft() < slowScanMs + 3 * MAX_SLEEP_MS;
      do await life.pause(hearsDeadlines ? MAX_SLEEP_MS : timings.retry);
      while (hearsDeadlines && !life.ended && !isDue());
      share = this.hasSkipped || timeLeft() < slowScanMs ? FIRST_SCAN : REPEATED_SCAN;
    }
  }

  private wants(key: Bytes): boolean {
    return this.index.find(key).length > 0;
  }

  private async learn(keys: Bytes[]): Promise<void> {
    for (let at = 0; at < keys.length; at += BATCH_SIZE) {
      await this.read(keys.slice(at, at + BATCH_SIZE));
      this.arm();
    }
  }

  /**
   * Notes the deadline of each key that is alive. `TIME` goes first, so a deadline can only be
   * underrated, and the read at that time puts it right.
   */
  private async read(keys: Bytes[]): Promise<{ time: number; ttls: number[] } | undefined> {
    const { connection } = this;
    if (!connection || keys.length === 0) return undefined;
    const { clock } = this.primary;
    const [time, ttls] = await Promise.all([
      clock.read(connection).catch(() => clock.now()),
      Promise.all(keys.map((key) => this.ttlOf(connection, key))),
    ]);
    keys.forEach((key, index) => {
      if (ttls[index] >= 0) this.deadlines.set(key, Math.floor(time) + ttls[index]);
      else this.deadlines.delete(key);
    });
    this.count();
    return { time, ttls };
  }

  private count(): void {
    const bytes = this.isClosed ? 0 : this.deadlines.bytes + this.unreadBytes;
    this.context.budget.add(bytes - this.countedBytes);
    this.countedBytes = bytes;
  }

  private ttlOf(connection: Connection, key: Bytes, isAsking = false): Promise<number> {
    if (isAsking) connection.send('asking').catch(() => undefined);
    const name = toArgument(this.context.namespace.toServer(key));
    return connection.send<number>('pttl', [name]).catch((error: unknown) => {
      // The key may have arrived here ahead of its slot.
      if (isReply(error, 'MOVED') && !isAsking) return this.ttlOf(connection, key, true);
      this.warnIfRefused(error);
      return hasCode(error, 'REFUSED') || isReply(error, 'MOVED', 'ASK') ? -1 : timings.retry;
    });
  }

  private arm(): void {
    // A key expires only once the server's millisecond is past its deadline.
    const due = this.deadlines.next + 1;
    if (!this.connection || due >= this.wakeAt) return;
    const now = this.primary.clock.now();
    this.wakeAt = Math.min(due, now + MAX_SLEEP_MS);
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.expireDue(), Math.max(0, Math.ceil(this.wakeAt - now)));
  }

  private async expireDue(): Promise<void> {
    this.wakeAt = -Infinity;
    while (this.connection) {
      const due = this.deadlines.takeDue(this.primary.clock.now() - 1, BATCH_SIZE);
      if (due.length > 0) waitOutWritePause(this.connection);
      const result = await this.read(due.map(({ key }) => key));
      if (!result) break;
      due.forEach(({ at }, index) => {
        if (result.ttls[index] === MISSING) this.context.status.lateness?.(result.time - at);
      });
    }
    this.wakeAt = Infinity;
    this.count();
    this.arm();
  }

  private warnIfRefused(error: unknown): void {
    if (!hasCode(error, 'REFUSED')) return;
    this.context.status.warnOnce(
      "Keys cannot be read, so expiries come with Redis's own timing, which can be minutes late. " +
        'Grant this user +scan +pttl +time and the keys, or pass onTime: false',
    );
  }
}
