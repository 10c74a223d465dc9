import { Redis, type RedisOptions } from 'ioredis';
import {
  asKeyspaceError,
  hasCode,
  ignoreRefusal,
  KeyspaceError,
  messageOf,
} from '../core/errors.js';
import { Lifetime } from '../core/lifetime.js';

export type Argument = string | number | Buffer;

const HEARTBEAT_MS = 2000;
const SILENT_BEATS = 3;

/**
 * The module does its own reconnecting, so that it knows of every break and no command runs twice.
 * The rest undoes options that would change replies or keys.
 */
const OVERRIDES: RedisOptions = {
  lazyConnect: true,
  retryStrategy: null,
  sentinelRetryStrategy: () => null,
  reconnectOnError: null,
  disconnectTimeout: 0,
  enableReadyCheck: false,
  enableAutoPipelining: false,
  commandTimeout: undefined,
  socketTimeout: undefined,
  showFriendlyErrorStack: false,
  disableClientInfo: true,
  maintNotifications: 'disabled',
  protocol: 2,
  replyMapping: 'legacy',
  stringNumbers: false,
  keyPrefix: '',
  db: 0,
  role: 'master',
  readOnly: false,
  monitor: false,
};

/** Replies that say "not now" or "not here". The command has not run. */
const NOT_NOW = /^(LOADING|BUSY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|MOVED|ASK|ERR max number of) /;
/** Neither Redis nor the network causes these. */
const PROGRAM_ERROR = /^(Type|Range|Reference|Syntax)Error$/;
const BAD_LOGIN = /^(WRONGPASS|NOAUTH) |^ERR invalid password/;

/** One socket to Redis, from its opening to its first failure. */
export class Connection {
  readonly client: Redis;
  readonly life: Lifetime;
  /** Why it ended. */
  error = new KeyspaceError('UNAVAILABLE', 'the connection was closed');
  /** All that the server sent before this moment of `performance.now()` has arrived. */
  confirmedAt = performance.now();
  private corked = false;
  private isRetired = false;

  constructor(options: RedisOptions, parent: Lifetime) {
    const client = new Redis({
      ...options,
      sentinelCommandTimeout: options.sentinelCommandTimeout ?? HEARTBEAT_MS,
      ...OVERRIDES,
    });
    this.client = client;
    this.life = parent.child();
    this.life.onEnd(() => client.disconnect());
    client.on('error', (error) => this.close(translate(error, 'UNAVAILABLE')));
    client.on('end', () => this.life.end());
  }

  /** The address at the other end, which Sentinel and DNS can change between connections. */
  get peer(): string {
    return `${this.client.stream.remoteAddress}:${this.client.stream.remotePort}`;
  }

  async open(db = 0): Promise<this> {
    if (this.life.ended) throw this.error;
    this.watchForSilence();
    await Promise.race([this.client.connect().catch(() => this.life.end()), this.life.whenEnded()]);
    try {
      if (this.life.ended) throw this.error;
      await this.select(db);
      return this;
    } catch (error) {
      this.life.end();
      throw error;
    }
  }

  /** Call it once at most. A user of database 0 needs no leave to select. */
  async select(db: number): Promise<void> {
    if (db !== 0) await this.send('select', [db]);
  }

  /** Strings in the reply are text. */
  send<Reply>(command: string, args: Argument[] = []): Promise<Reply> {
    if (!this.prepare()) return Promise.reject(this.error);
    return this.client.call(command, args).catch(this.fail) as Promise<Reply>;
  }

  /** Strings in the reply are Buffers. */
  sendForBuffers<Reply>(command: string, args: Argument[]): Promise<Reply> {
    if (!this.prepare()) return Promise.reject(this.error);
    return this.client.callBuffer(command, args).catch(this.fail) as Promise<Reply>;
  }

  /** Resolves once everything that the server sent before has arrived. A refusal proves it too. */
  async ping(): Promise<void> {
    const sentAt = performance.now();
    await this.send('ping').catch(ignoreRefusal);
    this.confirmedAt = sentAt;
  }

  close(error?: KeyspaceError): void {
    if (error && !this.life.ended) this.error = error;
    this.life.end();
  }

  /** Takes no more commands, and closes once those under way have their replies. */
  async retire(error: KeyspaceError): Promise<void> {
    if (this.life.ended) return;
    const replied = this.ping().catch(() => undefined);
    this.isRetired = true;
    this.error = new KeyspaceError('UNAVAILABLE', error.message);
    await replied;
    this.life.end();
  }

  /** Commands of one tick leave in one write. */
  private prepare(): boolean {
    if (this.life.ended || this.isRetired) return false;
    if (!this.corked) {
      const { stream } = this.client;
      this.corked = true;
      stream.cork();
      process.nextTick(() => {
        this.corked = false;
        stream.uncork();
      });
    }
    return true;
  }

  private readonly fail = (cause: Error): never => {
    const error = translate(cause, 'OUTCOME_UNKNOWN');
    if (/\bREADONLY You /.test(error.message)) {
      this.close(new KeyspaceError('UNAVAILABLE', 'the server has become a replica'));
      throw this.error;
    }
    if (hasCode(error, 'MISCONFIGURED')) this.close(error);
    throw error;
  };

  /** Counts beats, not time, so that a stall of this process is not blamed on the link. */
  private watchForSilence(): void {
    let [bytesRead, silentBeats] = [0, 0];
    const timer = setInterval(() => {
      const read = this.client.stream?.bytesRead ?? 0;
      silentBeats = read === bytesRead ? silentBeats + 1 : 0;
      bytesRead = read;
      if (silentBeats === SILENT_BEATS) {
        const seconds = (SILENT_BEATS * HEARTBEAT_MS) / 1000;
        this.close(new KeyspaceError('UNAVAILABLE', `no reply for ${seconds} s`));
      } else if (this.client.status === 'ready') {
        this.ping().catch(() => undefined);
      }
    }, HEARTBEAT_MS);
    this.life.onEnd(() => clearInterval(timer));
  }
}

/** Builds a new error, because ioredis's own and Redis's text can quote the arguments. */
export function translate(cause: Error, ifLost: 'UNAVAILABLE' | 'OUTCOME_UNKNOWN'): KeyspaceError {
  if (PROGRAM_ERROR.test(cause.name)) return asKeyspaceError(cause);
  const text = messageOf(cause) || (cause as NodeJS.ErrnoException).code || cause.name;
  const message = text.replace(/, with args beginning with.*/s, '');
  if (BAD_LOGIN.test(message)) {
    const fix = 'Check the username and password in `connection`';
    return new KeyspaceError('MISCONFIGURED', `the login failed (${message}). ${fix}`);
  }
  if (cause.name !== 'ReplyError') return new KeyspaceError(ifLost, message);
  return new KeyspaceError(NOT_NOW.test(message) ? 'UNAVAILABLE' : 'REFUSED', message);
}
