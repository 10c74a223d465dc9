import { inFreshContext } from '../../core/context.js';
import { asUnsent, ignoreRefusal, KeyspaceError, messageOf } from '../../core/errors.js';
import type { Status } from '../../core/status.js';
import type { Argument } from '../../redis/command.js';
import type { Connection } from '../../redis/connection.js';
import type { Primary } from '../../redis/primary.js';
import type { Script } from '../../redis/script.js';
import type { ServerFacts } from './servers.js';

/** A failover takes a replica away too, and becomes known within this time. */
const CERTAIN_MS = 5000;
const STEP_MS = 500;

/**
 * Runs scripts on one primary, and resolves only once its replicas have them. `WAIT` blocks its
 * connection, so it gets one of its own, on which one `WAIT` serves all scripts of a tick.
 */
export class Replication {
  /** It falls only after a wait in vain, since a replica that has gone may be taking over. */
  private expected = 0;
  private facts: ServerFacts | undefined;
  private link: { main: Connection; opened: Promise<Connection | undefined> } | undefined;
  private gathering: Promise<void> | undefined;
  /** The `WAIT` under way. Gives whether writes may go on. */
  private step: Promise<boolean> | undefined;

  constructor(
    private readonly primary: Primary,
    private readonly db: number,
    private readonly status: Status,
  ) {}

  /** Whether there may be a replica to wait for. */
  isNeeded(facts: ServerFacts): boolean {
    if (facts !== this.facts) {
      const known = facts.runId === this.facts?.runId ? this.expected : 0;
      [this.facts, this.expected] = [facts, Math.max(known, facts.replicas ?? 0)];
    }
    return this.expected > 0 || facts.replicas === undefined;
  }

  async run<Reply>(main: Connection, script: Script<Reply>, keys: Argument[], args: Argument[]) {
    if (this.link?.main !== main) {
      this.link = { main, opened: inFreshContext(() => this.open(main)) };
    }
    const connection = await this.link.opened.catch(asUnsent);
    if (!connection) return script.run(main, keys, args);
    // What has not been sent can still go to the next primary.
    while (this.step) {
      const mayGoOn = await this.step.catch(() => false);
      if (!mayGoOn) throw new KeyspaceError('UNAVAILABLE', 'a replica is not answering');
    }
    let replicated: Promise<void> | undefined;
    const reply = await script.run(connection, keys, args, () => {
      replicated = this.gathering ??= this.confirm(main, connection);
      replicated.catch(() => undefined);
    });
    await replicated;
    return reply;
  }

  /** Gives nothing where `WAIT` is refused. */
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
        this.status.warnOnce(
          'WAIT is refused, so a failover can lose what ExpiringKeys has acknowledged. ' +
            'Allow +wait, or pass waitForReplicas: false',
        );
        return undefined;
      }
      if (this.facts?.replicas === undefined) this.expected = online;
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

  private async wait(main: Connection, connection: Connection, isLast: boolean): Promise<boolean> {
    const { expected, primary } = this;
    const count = await connection.send<number>('wait', [expected, STEP_MS]);
    if (count >= expected) return true;
    await primary.confirmAddress(main);
    if (!isLast) return false;
    this.expected = count;
    this.status.warnOnce(
      `A replica of Redis at ${primary.address} has not answered for ${CERTAIN_MS} ms, ` +
        'so writes go on without it',
    );
    return true;
  }
}
