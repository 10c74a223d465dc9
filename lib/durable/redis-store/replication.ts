import { type Bytes, toArgument } from '../../core/bytes.js';
import { inFreshContext } from '../../core/context.js';
import { asUnsent, ignoreRefusal, KeyspaceError, messageOf } from '../../core/errors.js';
import type { SetProblems } from '../../core/status.js';
import type { Connection } from '../../redis/connection.js';
import type { Primary } from '../../redis/primary.js';
import { Script } from '../../redis/script.js';
import type { Topology } from '../../redis/topology.js';
import type { ServerFacts, Servers } from './servers.js';

/** A failover takes a replica away too, and becomes known within this time. */
const CERTAIN_MS = 5000;
const STEP_MS = 500;
/** More than any primary has. */
const ALL_REPLICAS = 1000;

/** A write that leaves nothing. It deletes first, so that a full server takes it too. */
const TOUCH = new Script(
  "redis.call('UNLINK', KEYS[1]) redis.call('SET', KEYS[1], '') redis.call('UNLINK', KEYS[1])",
);

/** `WAIT` blocks its connection, so writes and surveys each get one of their own. */
interface Link {
  writes: Connection;
  surveys: Connection;
}

/**
 * Confirms one primary's writes only once the replicas that are in sync have them. One `WAIT`
 * serves all scripts of a tick.
 */
export class Replication {
  /** It falls only after a wait in vain, since a replica that has gone may be taking over. */
  private inSync = 0;
  /** How many replicas have let a wait time out, and have not caught up since. */
  private leftOut = 0;
  private runId: string | undefined;
  private link: { main: Connection; opened: Promise<Link | undefined> } | undefined;
  private gathering: Promise<void> | undefined;
  /** The `WAIT` under way. Gives whether writes may go on. */
  private step: Promise<boolean> | undefined;
  private readonly setProblem: SetProblems;

  constructor(
    private readonly topology: Topology,
    private readonly primary: Primary,
    private readonly servers: Servers,
    private readonly ownPrefix: Bytes,
  ) {
    this.setProblem = primary.status.source('degraded', primary.life);
  }

  run<Reply>(main: Connection, send: (to: Connection, sent?: () => void) => Promise<Reply>) {
    const isAlone = this.facts.replicas === 0 && this.required === 0;
    return isAlone ? send(main) : this.runAndWait(main, send);
  }

  /** Takes in the replicas that have joined or caught up. Never rejects. */
  async survey(): Promise<void> {
    const link = await this.link?.opened.catch(() => undefined);
    const count = link && this.inSync < this.listed ? await this.countInSync(link) : undefined;
    const gained = Math.max((count ?? 0) - this.inSync, 0);
    this.inSync += gained;
    // One that the primary no longer lists has been taken away.
    this.leftOut = Math.min(this.leftOut - gained, this.listed - this.inSync);
    this.report();
  }

  private get facts(): ServerFacts {
    return this.servers.factsOf(this.primary)!;
  }

  private get listed(): number {
    return this.facts.replicas ?? ALL_REPLICAS;
  }

  private get required(): number {
    return Math.max(this.inSync, this.facts.minReplicas ?? 0);
  }

  private async runAndWait<Reply>(
    main: Connection,
    send: (to: Connection, sent?: () => void) => Promise<Reply>,
  ) {
    if (this.link?.main !== main) {
      this.link = { main, opened: inFreshContext(() => this.open(main)) };
    }
    const link = await this.link.opened.catch(asUnsent);
    if (!link || this.required === 0) return send(main);
    // What has not been sent can still go to the next primary.
    while (this.step) {
      const mayGoOn = await this.step.catch(() => false);
      if (!mayGoOn) throw new KeyspaceError('UNAVAILABLE', 'a replica is not answering');
    }
    let replicated: Promise<void> | undefined;
    const reply = await send(link.writes, () => {
      replicated = this.gathering ??= this.confirm(main, link.writes);
      replicated.catch(() => undefined);
    });
    await replicated;
    return reply;
  }

  /** Gives nothing where `WAIT` is refused. */
  private async open(main: Connection): Promise<Link | undefined> {
    const { primary } = this;
    const life = main.life.child();
    life.onEnd(() => this.link?.main === main && (this.link = undefined));
    const connect = async () => {
      const connection = await primary.openBeside(main, this.topology.source.db);
      connection.life.onEnd(() => life.end());
      life.onEnd(() => connection.close());
      return connection;
    };
    try {
      if ((await main.send('wait', [0, 1]).catch(ignoreRefusal)) === undefined) {
        primary.status.warnOnce(
          'WAIT is refused, so a failover can lose what ExpiringKeys has acknowledged. ' +
            'Allow +wait, or pass waitForReplicas: false',
        );
        return undefined;
      }
      const [writes, surveys] = await Promise.all([connect(), connect()]);
      const count = (await this.countInSync({ writes, surveys })) ?? this.facts.replicas ?? 0;
      this.inSync = Math.max(count, this.runId === this.facts.runId ? this.inSync : 0);
      this.runId = this.facts.runId;
      return { writes, surveys };
    } catch (error) {
      life.end();
      throw error;
    }
  }

  /** Only an acknowledgement tells: Redis lists a replica as online however far behind it is. */
  private async countInSync({ surveys }: Link): Promise<number | undefined> {
    const key = toArgument(`${this.topology.ownKeyStart(this.primary, this.ownPrefix)}survey`);
    try {
      await TOUCH.run(surveys, [key], []);
      return await surveys.send<number>('wait', [this.listed, STEP_MS]);
    } catch {
      return undefined;
    }
  }

  private async confirm(main: Connection, connection: Connection): Promise<void> {
    await new Promise((resolve) => process.nextTick(resolve));
    this.gathering = undefined;
    try {
      let leftMs = CERTAIN_MS;
      do this.step = this.wait(main, connection, (leftMs -= STEP_MS) <= 0);
      while (!(await this.step));
    } catch (error) {
      const message = `not every replica has confirmed it: ${messageOf(error)}`;
      throw new KeyspaceError('OUTCOME_UNKNOWN', message);
    } finally {
      this.step = undefined;
    }
  }

  private async wait(
    main: Connection,
    connection: Connection,
    isOverdue: boolean,
  ): Promise<boolean> {
    const count = await connection.send<number>('wait', [this.required, STEP_MS]);
    if (count >= this.required) return true;
    await this.primary.confirmAddress(main);
    if (isOverdue && count < this.inSync) {
      this.leftOut += this.inSync - count;
      this.inSync = count;
      this.report();
    }
    return count >= this.required;
  }

  private report(): void {
    const effect =
      this.inSync < this.required
        ? 'writes wait for it, as min-replicas-to-write asks'
        : 'writes go on without it until it has caught up';
    const problem = `A replica of Redis at ${this.primary.address} has fallen behind, so ${effect}`;
    this.leftOut = Math.max(this.leftOut, 0);
    this.setProblem(this.leftOut > 0 ? problem : undefined);
  }
}
