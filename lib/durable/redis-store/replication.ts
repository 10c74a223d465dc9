import { inFreshContext } from '../../core/context.js';
import { asUnsent, ignoreRefusal, KeyspaceError, messageOf } from '../../core/errors.js';
import type { Reporter } from '../../core/reporter.js';
import type { Argument, Connection } from '../../redis/connection.js';
import type { Primary } from '../../redis/primary.js';
import type { Script } from '../../redis/script.js';
import type { ServerFacts } from './servers.js';

/** After this long without all replicas, no more writes are sent. */
const BEHIND_MS = 100;
/** A failover takes a replica away too, and becomes known within this time. */
const CERTAIN_MS = 5000;
const STEP_MS = 500;

/**
 * Runs scripts on one primary, and resolves only once its replicas have them. `WAIT` blocks its
 * connection, so it gets one of its own, on which one `WAIT` serves all scripts of a tick.
 */
export class Replication {
  /** Unknown on a server that has no `INFO`. */
  private expected: number | undefined;
  private seen: { facts: ServerFacts; allAt: number } | undefined;
  private link: { main: Connection; opened: Promise<Connection | undefined> } | undefined;
  private gathering: Promise<void> | undefined;
  private waiting: Promise<unknown> | undefined;
  private isBehind = false;

  constructor(
    private readonly primary: Primary,
    private readonly db: number,
    private readonly reporter: Reporter,
  ) {}

  /** Whether there is any replica to wait for. */
  isNeeded(facts: ServerFacts): boolean {
    if (facts !== this.seen?.facts) this.count(facts);
    return this.expected !== 0;
  }

  async run<Reply>(main: Connection, script: Script<Reply>, keys: Argument[], args: Argument[]) {
    const connection = await this.linkBeside(main).catch(asUnsent);
    if (!connection) return script.run(main, keys, args);
    while (this.waiting) await this.waiting;
    // What has not been sent can still go to the next primary.
    if (this.isBehind) throw new KeyspaceError('UNAVAILABLE', 'a replica is not answering');
    let replicated: Promise<void> | undefined;
    const reply = await script.run(connection, keys, args, () => {
      replicated = this.gathering ??= this.confirm(main, connection);
      replicated.catch(() => undefined);
    });
    await replicated;
    return reply;
  }

  /** A replica that has only just gone may be taking over, so the count falls with a delay. */
  private count(facts: ServerFacts): void {
    const { replicas, runId } = facts;
    const now = performance.now();
    const allAt = this.seen?.facts.runId === runId ? (this.seen?.allAt ?? -Infinity) : -Infinity;
    const isTooSoon = (replicas ?? 0) < (this.expected ?? 0) && now - allAt < 3 * CERTAIN_MS;
    this.seen = { facts, allAt: isTooSoon ? allAt : now };
    if (!isTooSoon || replicas === undefined) this.expected = replicas ?? this.expected;
  }

  private linkBeside(main: Connection): Promise<Connection | undefined> {
    if (this.link?.main !== main) {
      this.isBehind = false;
      this.link = { main, opened: inFreshContext(() => this.open(main)) };
    }
    return this.link.opened;
  }

  private async open(main: Connection): Promise<Connection | undefined> {
    const forget = () => {
      if (this.link?.main === main) this.link = undefined;
    };
    try {
      const connection = await this.primary.openBeside(main, this.db);
      // On a connection that has written nothing, the reply counts every replica.
      const online = await connection.send<number>('wait', [0, 1]).catch(ignoreRefusal);
      if (online === undefined) {
        connection.close();
        this.reporter.warnOnce(
          'WAIT is refused, so a failover can lose what ExpiringKeys has acknowledged. ' +
            'Allow +wait, or pass waitForReplicas: false',
        );
        return undefined;
      }
      this.expected ??= online > 0 ? online : undefined;
      connection.life.onEnd(forget);
      return connection;
    } catch (error) {
      forget();
      throw error;
    }
  }

  private async confirm(main: Connection, connection: Connection): Promise<void> {
    await new Promise((resolve) => process.nextTick(resolve));
    this.gathering = undefined;
    const expected = this.expected ?? 0;
    const wait = (ms: number) => connection.send<number>('wait', [expected, ms]);
    const first = wait(BEHIND_MS);
    this.waiting = first
      .then((count) => (this.isBehind = count < expected))
      .catch(() => undefined)
      .finally(() => (this.waiting = undefined));
    try {
      let count = await first;
      for (let ms = 0; count < expected && ms < CERTAIN_MS; ms += STEP_MS) {
        count = await wait(STEP_MS);
      }
      if (count < expected) await this.goOnWith(count, main);
    } catch (error) {
      throw new KeyspaceError(
        'OUTCOME_UNKNOWN',
        `no replica has confirmed it: ${messageOf(error)}`,
      );
    } finally {
      this.isBehind = false;
    }
  }

  private async goOnWith(count: number, main: Connection): Promise<void> {
    // A new connection asks Sentinel again, and fails if another server has become the primary.
    (await this.primary.openBeside(main)).close();
    this.expected = count;
    this.reporter.warnOnce(
      `A replica of Redis at ${this.primary.address} has not answered for ${CERTAIN_MS} ms, ` +
        'so writes go on without it',
    );
  }
}
