import { Command, type Redis, type RedisOptions } from 'ioredis';
import { hasCode, isReply, KeyspaceError, messageOf, refusesWrites } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import { timings } from '../core/timings.js';
import { createClient } from './client.js';
import { type Argument, FlatCommand } from './command.js';
import { authArguments, type LoginOptions } from './login.js';
import { loginFailed, translate } from './replies.js';

export type SocketOptions = RedisOptions & LoginOptions & { warn?(message: string): void };

const SILENT_BEATS = 3;
export const NO_REPLY = `no reply for ${(SILENT_BEATS * timings.heartbeat) / 1000} s`;
const NEEDS_NO_LOGIN = /no password is set|without any password configured/;

/** One socket to Redis, from its opening to its first failure. */
export class Connection {
  client: Redis;
  readonly life: Lifetime;
  /** Why it ended. */
  error = new KeyspaceError('UNAVAILABLE', 'the connection was closed');
  /** All that the server sent before this moment of `performance.now()` has arrived. */
  confirmedAt = performance.now();
  /** There is a newer token, which a subscribed socket cannot send: Redis takes no `AUTH` there. */
  hasOldLogin = false;
  private login = '';
  private isRetired = false;
  private onSilence = (): void => this.close(new KeyspaceError('UNAVAILABLE', NO_REPLY));

  constructor(
    private readonly options: SocketOptions,
    parent: Lifetime,
  ) {
    this.client = this.own(createClient(options));
    this.life = parent.child();
    this.life.onEnd(() => this.client.disconnect());
  }

  /** The address at the other end, which Sentinel and DNS can change between connections. */
  get peer(): string {
    return `${this.client.stream.remoteAddress}:${this.client.stream.remotePort}`;
  }

  async open(db = 0): Promise<this> {
    if (this.life.ended) throw this.error;
    try {
      await Promise.race([this.connect(db), this.life.whenEnded()]);
      if (this.life.ended) throw this.error;
      return this;
    } catch (error) {
      this.life.end();
      throw hasCode(error, 'OUTCOME_UNKNOWN') ? this.error : error;
    }
  }

  /** From now on silence does not end it. `listener` gets a lifetime that ends with the next byte. */
  tolerateSilence(listener: (untilNextByte: Lifetime) => void): void {
    this.onSilence = () => {
      const untilNextByte = this.life.child();
      this.client.stream.once('data', () => untilNextByte.end());
      listener(untilNextByte);
    };
  }

  /** Call it once at most. Database 0 is not selected, so that its users need not be allowed `SELECT`. */
  async select(db: number): Promise<void> {
    if (db !== 0) await this.send('select', [db]);
  }

  /** Gives the socket's messages to this listener, and no longer to an earlier one. */
  onMessage(listener: (channel: Buffer, payload: Buffer) => void): void {
    this.client
      .removeAllListeners('messageBuffer')
      .removeAllListeners('pmessageBuffer')
      .on('messageBuffer', listener)
      .on('pmessageBuffer', (_: string, channel: Buffer, payload: Buffer) =>
        listener(channel, payload),
      );
  }

  /** Strings in the reply are text. */
  send<Reply>(command: string, args: Argument[] = []): Promise<Reply> {
    return this.call(new Command(command, args, { replyEncoding: 'utf8' })) as Promise<Reply>;
  }

  /** Strings in the reply are Buffers. */
  sendForBuffers<Reply>(command: string, args: Argument[]): Promise<Reply> {
    return this.call(new FlatCommand(command, args)) as Promise<Reply>;
  }

  /** Sends the commands so far at once, so that Redis can start on them. */
  flush(): void {
    this.client.stream.uncork();
  }

  /** Resolves once everything that the server sent before has arrived. A refusal proves it too. */
  async ping(): Promise<void> {
    const sentAt = performance.now();
    await this.send('ping').catch((error: KeyspaceError) => {
      // A server that cannot save refuses `PING` as well as writes, but still sends events.
      if (error.code !== 'REFUSED' && !refusesWrites(error)) throw error;
    });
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

  /** Goes on over the other's socket, which in turn gets this one's, to retire with. */
  swapSockets(other: Connection): void {
    [this.client, other.client] = [this.own(other.client), other.own(this.client)];
    [this.login, this.hasOldLogin] = [other.login, false];
  }

  private own(client: Redis): Redis {
    return client
      .removeAllListeners('error')
      .removeAllListeners('end')
      .on('error', (error) => this.close(translate(error, 'UNAVAILABLE')))
      .on('end', () => this.life.end());
  }

  private async connect(db: number): Promise<void> {
    const { credentials, connectionName } = this.options;
    const login = await this.life.within(timings.credentials, authArguments(this.options));
    if (this.life.ended) return;
    if (!login)
      throw new KeyspaceError('UNAVAILABLE', `credentials() took over ${timings.credentials} ms`);
    this.watchForSilence();
    await this.client.connect().catch(() => this.life.end());
    await this.logIn(login);
    if (credentials) this.repeat(timings.renewal, () => this.renewLogin());
    if (connectionName) this.send('client', ['setname', connectionName]).catch(() => undefined);
    await this.select(db);
  }

  /** Not through `send`: a socket whose new token is refused goes on with the old one. */
  private async logIn(login: string[]): Promise<void> {
    if (login.length === 0 || this.life.ended) return;
    await this.client.call('auth', login).catch((cause: Error) => {
      const error = translate(cause, 'OUTCOME_UNKNOWN');
      if (error.code !== 'REFUSED') throw error;
      if (!NEEDS_NO_LOGIN.test(error.message)) throw loginFailed(error.message);
    });
    this.login = login.join(' ');
  }

  private async renewLogin(): Promise<void> {
    try {
      const login = await authArguments(this.options);
      if (login.join(' ') === this.login) return;
      if (this.client.mode === 'subscriber') this.hasOldLogin = true;
      else await this.logIn(login);
    } catch (error) {
      const effect = 'The login could not be renewed, so the old one serves until it runs out';
      if (!this.life.ended) this.options.warn?.(`${effect}: ${messageOf(error)}`);
    }
  }

  /** Commands of one tick leave together in one write. */
  private call(command: Command): Promise<unknown> {
    if (this.life.ended || this.isRetired) return Promise.reject(this.error);
    const { stream } = this.client;
    if (!stream.writableCorked) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    this.client.sendCommand(command);
    return command.promise.catch(this.fail);
  }

  private readonly fail = (cause: Error): never => {
    const error = translate(cause, 'OUTCOME_UNKNOWN');
    if (isReply(error, 'READONLY')) {
      this.close(new KeyspaceError('UNAVAILABLE', 'the server has become a replica'));
      throw this.error;
    }
    if (hasCode(error, 'MISCONFIGURED')) this.close(error);
    throw error;
  };

  /** Counts beats, not time, so that a stall of this process is not blamed on the link. */
  private watchForSilence(): void {
    let [bytesRead, silentBeats] = [0, 0];
    this.repeat(timings.heartbeat, async () => {
      const read = this.client.stream?.bytesRead ?? 0;
      silentBeats = read === bytesRead ? silentBeats + 1 : 0;
      bytesRead = read;
      if (silentBeats === SILENT_BEATS) this.onSilence();
      else if (this.client.status === 'ready') await this.ping();
    });
  }

  /** A failure is left to the next turn. */
  private repeat(intervalMs: number, task: () => Promise<void>): void {
    const timer = setInterval(() => void task().catch(() => undefined), intervalMs);
    this.life.onEnd(() => clearInterval(timer));
  }
}
