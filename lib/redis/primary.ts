import type { RedisOptions } from 'ioredis';
import { asKeyspaceError, hasCode, ignoreRefusal, KeyspaceError } from '../core/errors.js';
import type { ServerVersion } from '../core/server-version.js';
import type { NodeStatus } from '../core/status.js';
import { Clock } from './clock.js';
import { addressOf } from './connection-source.js';
import { Connection } from './connection.js';
import { type Lifetime, reconnectDelay } from '../core/lifetime.js';
import { Scanner } from './scanner.js';

const CHECK_MS = 5000;

export interface PrimaryContext {
  db: number;
  isCluster: boolean;
  changed(primary: Primary): void;
}

/** One primary, with a connection for commands that is reopened for as long as it lives. */
export class Primary {
  readonly address: string;
  readonly clock = new Clock();
  readonly scanner = new Scanner(this.clock);
  /** Set while commands can be sent. All other connections to the primary end with this one. */
  connection: Connection | undefined;
  problem: KeyspaceError | undefined;
  server: ServerVersion | undefined;
  /** As the server last said. */
  isReplica = false;
  /** On the app's clock, a time at which it was still a primary. */
  confirmedAt = 0;
  private otherDbs = new Map<number, Promise<Connection>>();

  constructor(
    readonly options: RedisOptions,
    /** Its name in a Cluster, the same for every client; else empty. */
    public id: string,
    readonly life: Lifetime,
    private readonly context: PrimaryContext,
  ) {
    this.address = addressOf(options);
    this.problem = this.describe(new KeyspaceError('UNAVAILABLE', 'no reply yet'));
    void this.keepConnected();
  }

  /** The error, with this primary's address before it. */
  describe(cause: unknown): KeyspaceError {
    const { code, message } = asKeyspaceError(cause);
    return new KeyspaceError(code, `Redis at ${this.address}: ${message}`);
  }

  status(): NodeStatus {
    const { address, server } = this;
    return {
      address,
      state: this.problem ? 'down' : 'up',
      server: server && `${server.product} ${server.version}`,
      unverified: '',
    };
  }

  /** A further connection, not yet open, that ends with the one for commands. */
  beside(main: Connection): Connection {
    return new Connection({ ...this.options, failoverDetector: false }, main.life);
  }

  async connectionTo(db: number): Promise<Connection> {
    const main = this.connection;
    if (!main) throw new KeyspaceError('UNAVAILABLE', 'not connected');
    if (db === this.context.db) return main;
    if (!this.otherDbs.has(db)) this.otherDbs.set(db, this.connectBeside(main, db));
    return this.otherDbs.get(db)!;
  }

  /** Throws, and ends the connection, if the server is not what it should be. */
  async confirmRole(connection: Connection): Promise<void> {
    const askedAt = Date.now();
    // `HELLO` tells what `INFO` would, and no ACL can deny it.
    const reply = await connection.send<string[]>('hello', [2]).catch(ignoreRefusal);
    if (!reply) return void (this.confirmedAt = askedAt);
    const field = (name: string) => reply[reply.indexOf(name) + 1];
    const product = field('server') === 'valkey' ? 'Valkey' : 'Redis';
    this.server = { product, version: field('version') };
    this.isReplica = field('role') !== 'master';
    const error = this.wrongRole(field('mode'));
    if (!error) return void (this.confirmedAt = askedAt);
    connection.close(error);
    throw error;
  }

  private wrongRole(mode: string): KeyspaceError | undefined {
    const wrong = (message: string) => new KeyspaceError('MISCONFIGURED', message);
    if (mode === 'sentinel') {
      return wrong('this is a Sentinel. Pass `{ sentinels, name }` as `connection`');
    }
    if (mode === 'cluster' && !this.context.isCluster) {
      return wrong('this is one node of a Cluster. Pass an ioredis Cluster as `connection`');
    }
    if (!this.isReplica) return undefined;
    return this.context.isCluster || this.options.sentinels
      ? new KeyspaceError('UNAVAILABLE', 'the server has become a replica')
      : wrong('this is a read-only replica, which sends no expiries. Connect to its primary');
  }

  private async connectBeside(main: Connection, db: number): Promise<Connection> {
    const connection = this.beside(main);
    await connection.open(db).catch((error: unknown) => {
      if (!hasCode(error, 'REFUSED')) main.close(asKeyspaceError(error));
      throw error;
    });
    connection.life.onEnd(() => main.close(connection.error));
    return connection;
  }

  private async keepConnected(): Promise<void> {
    for (let failures = 0; !this.life.ended; failures++) {
      const connection = new Connection({ ...this.options, failoverDetector: true }, this.life);
      connection.life.onEnd(() => {
        if (this.connection === connection) this.update(undefined, connection.error);
      });
      try {
        await connection.open();
        await this.confirmRole(connection);
        await connection.select(this.context.db).catch((error: unknown) => {
          throw explainSelect(error, '`connection`', this.context.db);
        });
        // A server that is still loading answers `HELLO`, but not this.
        await connection.ping();
        await this.clock.read(connection);
        if (connection.life.ended) throw connection.error;
        failures = 0;
        this.update(connection);
        await this.keepChecking(connection);
      } catch (error) {
        const cause = hasCode(error, 'OUTCOME_UNKNOWN') ? connection.error : error;
        this.update(undefined, cause);
        connection.close();
      }
      await this.life.pause(reconnectDelay(failures));
    }
  }

  private async keepChecking(connection: Connection): Promise<void> {
    while (!connection.life.ended) {
      await connection.life.pause(CHECK_MS);
      // A busy server is no reason to hang up; the other failures end the connection themselves.
      await Promise.allSettled([this.confirmRole(connection), this.clock.read(connection)]);
    }
  }

  private update(connection: Connection | undefined, cause?: unknown): void {
    this.connection = connection;
    this.otherDbs = new Map();
    this.problem = connection ? undefined : this.describe(cause);
    if (!this.life.ended) this.context.changed(this);
  }
}

/** Names who asked for a database that the server lacks. Other errors stay as they are. */
export function explainSelect(error: unknown, asker: string, db: number): unknown {
  if (!hasCode(error, 'REFUSED') || error.message.startsWith('NOPERM')) return error;
  const message = `${asker} has db ${db} (${error.message}). Name one that the server has`;
  return new KeyspaceError('MISCONFIGURED', message);
}
