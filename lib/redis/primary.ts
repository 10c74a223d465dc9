import type { RedisOptions } from 'ioredis';
import {
  about,
  asKeyspaceError,
  hasCode,
  ignoreRefusal,
  isReply,
  KeyspaceError,
} from '../core/errors.js';
import { type Lifetime, reconnectDelay } from '../core/lifetime.js';
import type { NodeFacts, SetProblems, Status } from '../core/status.js';
import { timings } from '../core/timings.js';
import { addressOf } from './addresses.js';
import { Clock } from './clock.js';
import type { Argument } from './command.js';
import { Connection, NO_REPLY } from './connection.js';
import type { ConnectionSource } from './connection-source.js';
import { type Identity, readIdentity, readRole } from './identity.js';
import type { Sentinels } from './sentinels.js';
import { checkSupported, hasNoTouch, type ServerVersion } from './server-version.js';
import { outwaitStall } from './stall.js';

const NEW_PRIMARY = 'Sentinel has chosen a new primary';
/** One name can lead to a primary and to its replicas by turns, so a wrong socket is replaced. */
const TRIES_BY_NAME = 20;

export interface PrimaryContext {
  source: ConnectionSource;
  status: Status;
  sentinels?: Sentinels;
  connected(primary: Primary): void;
}

/** One primary, with a connection for commands that is reopened for as long as it lives. */
export class Primary {
  readonly address: string;
  /** What the status shows of it. */
  readonly facts: NodeFacts;
  readonly status: Status;
  readonly clock = new Clock();
  /** Set while commands can be sent. All other connections to the primary end with this one. */
  connection: Connection | undefined;
  /** Also set while the server stalls, though `connection` stays open. */
  problem: KeyspaceError | undefined;
  server: ServerVersion | undefined;
  /** As the server last said. */
  isReplica = false;
  /** On the app's clock, a time at which it was still a primary. */
  confirmedAt = 0;
  /** Runs with each check of the connection. After a failure the next check comes soon. */
  onCheck: ((connection: Connection) => Promise<void>) | undefined;
  private readonly setProblem: SetProblems;
  private silentSockets = 0;
  private runId: string | undefined;
  /** How often in a row no second socket has reached the server of the first. */
  private strayings = 0;
  private readonly withNoTouch = new WeakSet<Connection>();
  private untilNextCheck: Lifetime | undefined;
  private otherDbs = new Map<number, Promise<Connection>>();

  constructor(
    /** What leads to this node, on top of the source's options. Sentinel changes it. */
    private endpoint: RedisOptions,
    /** Its name in a Cluster, the same for every client; else empty. */
    readonly id: string,
    readonly life: Lifetime,
    private readonly context: PrimaryContext,
  ) {
    const { options } = context.source;
    this.address = context.sentinels ? options.name! : addressOf({ ...options, ...endpoint });
    this.status = context.status;
    this.facts = { address: this.address, unverified: '' };
    this.status.addNode(this.facts, life);
    this.setProblem = this.status.source('down', life, this.facts);
    this.update(undefined, new KeyspaceError('UNAVAILABLE', 'no reply yet'));
    void this.keepConnected();
  }

  get host(): string | undefined {
    return this.endpoint.host;
  }

  /** The error, with this primary's address before it. */
  describe(cause: unknown): KeyspaceError {
    return about(`Redis at ${this.address}`, cause);
  }

  /** As `Connection.send`, on the connection for commands. */
  send<Reply>(command: string, args: Argument[]): Promise<Reply> {
    if (this.connection) return this.connection.send(command, args);
    return Promise.reject(new KeyspaceError('UNAVAILABLE', 'not connected'));
  }

  checkNow(): void {
    this.untilNextCheck?.end();
  }

  /** A further connection, proved to reach the same primary as `main`. It ends with `main`. */
  async openBeside(main: Connection, db = 0): Promise<Connection> {
    // An address that has moved strays once. A proxy that gives each socket another id does so always.
    const isSame = ({ isReplica, runId }: Identity) =>
      !isReplica && (!runId || !this.runId || runId === this.runId || this.strayings >= 2);
    const { connection, identity } = await this.reach(main.life, this.tries, isSame);
    try {
      if (identity.runId === this.runId) this.strayings = 0;
      if (!isSame(identity)) {
        this.strayings += Number(!identity.isReplica);
        const error = new KeyspaceError('UNAVAILABLE', 'the address now leads to another server');
        void main.retire(error);
        throw error;
      }
      await connection.select(db);
      this.waitOutStalls(connection);
      return connection;
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  async connectionTo(db: number): Promise<Connection> {
    const main = this.connection;
    if (!main) throw new KeyspaceError('UNAVAILABLE', 'not connected');
    if (db === this.context.source.db) return main;
    if (!this.otherDbs.has(db)) this.otherDbs.set(db, this.connectBeside(main, db));
    return this.otherDbs.get(db)!;
  }

  /** While it is off, the commands on `connection` count as uses of their keys, for eviction. */
  setNoTouch(isOn: boolean): void {
    const { connection } = this;
    if (!connection || !this.withNoTouch.has(connection)) return;
    connection.send('client', ['no-touch', isOn ? 'on' : 'off']).catch(() => undefined);
  }

  /** Throws, and ends the connection, if the server is not what it should be. */
  async confirmRole(connection: Connection): Promise<void> {
    const askedAt = Date.now();
    this.acceptRole(connection, await readRole(connection), askedAt);
  }

  /** Throws, and ends the connection, if a new client would now be led to another server. */
  async confirmAddress(main: Connection): Promise<void> {
    // Sentinel names a new primary at once, but announces it only when all replicas follow that.
    if (addressOf(await this.locate(main.life)) !== addressOf(this.endpoint)) {
      main.close(new KeyspaceError('UNAVAILABLE', NEW_PRIMARY));
      throw main.error;
    }
    (await this.openBeside(main)).close();
  }

  /** Sentinel and Cluster name the very node, so a second try would reach the same. */
  private get tries(): number {
    return this.failsOver ? 1 : TRIES_BY_NAME;
  }

  private get failsOver(): boolean {
    return !!(this.context.source.cluster ?? this.context.sentinels);
  }

  private open(endpoint: RedisOptions, life: Lifetime): Promise<Connection> {
    const warn = (message: string) => this.status.warnOnce(message);
    return new Connection({ ...this.context.source.optionsFor(endpoint), warn }, life).open();
  }

  private async locate(life: Lifetime): Promise<RedisOptions> {
    return (await this.context.sentinels?.locate(life)) ?? this.endpoint;
  }

  /** Opens sockets until one reaches the server that is meant. Failing that, it gives the last. */
  private async reach(
    life: Lifetime,
    tries: number,
    isMeant: (identity: Identity) => boolean,
  ): Promise<{ connection: Connection; identity: Identity }> {
    for (;;) {
      const connection = await this.open(this.endpoint, life);
      const identity = await readIdentity(connection).catch((error: unknown) => {
        connection.close();
        throw hasCode(error, 'OUTCOME_UNKNOWN') ? connection.error : error;
      });
      if (isMeant(identity) || --tries === 0) return { connection, identity };
      connection.close();
    }
  }

  private acceptRole(connection: Connection, { isReplica, mode }: Identity, askedAt: number): void {
    this.isReplica = isReplica;
    const error = this.wrongRole(mode);
    if (!error) return void (this.confirmedAt = askedAt);
    connection.close(error);
    throw error;
  }

  private wrongRole(mode: string | undefined): KeyspaceError | undefined {
    const wrong = (message: string) => new KeyspaceError('MISCONFIGURED', message);
    if (mode === 'sentinel') {
      return wrong('this is a Sentinel. Pass `{ sentinels, name }` as `connection`');
    }
    if (mode === 'cluster' && !this.context.source.cluster) {
      return wrong('this is one node of a Cluster. Pass `{ cluster: seeds }` as `connection`');
    }
    if (!this.isReplica) return undefined;
    return this.failsOver
      ? new KeyspaceError('UNAVAILABLE', 'the server has become a replica')
      : wrong('this is a read-only replica, which sends no expiries. Connect to its primary');
  }

  private async connectBeside(main: Connection, db: number): Promise<Connection> {
    const connection = await this.openBeside(main, db).catch((error: unknown) => {
      if (!hasCode(error, 'REFUSED')) main.close(asKeyspaceError(error));
      throw error;
    });
    connection.life.onEnd(() => main.close(connection.error));
    await this.enableNoTouch(connection);
    return connection;
  }

  private async keepConnected(): Promise<void> {
    for (let failures = 0; !this.life.ended; failures++) {
      const session = this.life.child();
      try {
        // An address that has just led to nothing but replicas gets one socket per round.
        const connection = await this.connect(
          session,
          this.isReplica && failures > 1 ? 1 : this.tries,
        );
        failures = 0;
        this.update(connection);
        connection.life.onEnd(() => this.update(undefined, connection.error));
        await this.keepChecking(connection);
      } catch (error) {
        this.update(undefined, error);
      }
      session.end();
      await this.life.pause(reconnectDelay(failures));
    }
  }

  /** Opens the connection for commands. It ends with `session`, which a failover ends. */
  private async connect(session: Lifetime, tries: number): Promise<Connection> {
    const { source, sentinels } = this.context;
    const askedAt = Date.now();
    this.endpoint = await this.locate(session);
    sentinels?.onSwitch(session, this.endpoint, () => {
      this.connection?.close(new KeyspaceError('UNAVAILABLE', NEW_PRIMARY));
      session.end();
    });
    const { connection, identity } = await this.reach(
      session,
      tries,
      ({ isReplica }) => !isReplica,
    );
    try {
      this.server = identity.server;
      this.facts.server = this.server && `${this.server.product} ${this.server.version}`;
      this.runId = identity.runId;
      checkSupported(identity.server);
      this.acceptRole(connection, identity, askedAt);
      await connection.select(source.db).catch((error: unknown) => {
        throw explainSelect(error, '`connection`', source.db);
      });
      // A server that is still loading answers `HELLO`, but not `PING`.
      await Promise.all([connection.ping(), this.enableNoTouch(connection)]);
      await this.clock.read(connection);
      if (connection.life.ended) throw connection.error;
      this.waitOutStalls(connection);
      return connection;
    } catch (error) {
      connection.close();
      throw hasCode(error, 'OUTCOME_UNKNOWN') ? connection.error : error;
    }
  }

  private async keepChecking(connection: Connection): Promise<void> {
    for (let failures = 0; !connection.life.ended;) {
      const pause = (this.untilNextCheck = connection.life.child());
      // A busy server is no reason to hang up; the other failures end the connection themselves.
      const [own] = await Promise.allSettled([
        this.onCheck?.(connection),
        this.confirmRole(connection),
        this.clock.read(connection),
      ]);
      failures = own.status === 'rejected' ? failures + 1 : 0;
      await pause.pause(failures > 0 ? reconnectDelay(failures - 1) : timings.check);
      pause.end();
    }
  }

  /** So that the module's reads do not count as uses of a key when Redis picks one to evict. */
  private async enableNoTouch(connection: Connection): Promise<void> {
    if (!hasNoTouch(this.server)) return;
    const reply = await connection.send('client', ['no-touch', 'on']).catch(ignoreRefusal);
    if (reply) this.withNoTouch.add(connection);
  }

  private waitOutStalls(connection: Connection): void {
    const count = (change: number) => {
      this.silentSockets += change;
      if (!this.connection) return;
      const stall = new KeyspaceError('UNAVAILABLE', NO_REPLY);
      this.problem = this.silentSockets > 0 ? this.describe(stall) : undefined;
      this.setProblem(this.problem);
    };
    connection.tolerateSilence((untilNextByte) => {
      count(1);
      untilNextByte.onEnd(() => count(-1));
      void outwaitStall(connection, untilNextByte, async (life) =>
        this.open(await this.locate(life), life),
      );
    });
  }

  private update(connection: Connection | undefined, cause?: unknown): void {
    this.connection = connection;
    this.otherDbs = new Map();
    this.problem = connection ? undefined : this.describe(cause);
    if (this.life.ended) return;
    if (connection) this.context.connected(this);
    this.setProblem(this.problem);
  }
}

/** Names who asked for a database that the server lacks. Other errors stay as they are. */
export function explainSelect(error: unknown, asker: string, db: number): unknown {
  if (!hasCode(error, 'REFUSED') || isReply(error, 'NOPERM')) return error;
  const message = `${asker} has db ${db} (${error.message}). Name one that the server has`;
  return new KeyspaceError('MISCONFIGURED', message);
}
