import type { RedisOptions } from 'ioredis';
import { ignoreRefusal, KeyspaceError, messageOf, show } from '../core/errors.js';
import { type Lifetime, reconnectDelay } from '../core/lifetime.js';
import { addressOf, mapAddress } from './addresses.js';
import type { ConnectionSource } from './connection-source.js';
import { Connection } from './connection.js';

const DEFAULT_PORT = 26379;
const ASK_MS = 2000;
const MAX_LISTENED_TO = 10;

/** Asks the Sentinels for the primary, and listens to them for failovers. */
export class Sentinels {
  /** In the order in which they are asked. */
  private known: RedisOptions[] = [];
  private readonly listeners = new Set<(address: string) => void>();

  constructor(
    private readonly source: ConnectionSource,
    private readonly life: Lifetime,
  ) {
    for (const sentinel of source.options.sentinels ?? []) {
      this.add({ ...sentinel, port: sentinel.port || DEFAULT_PORT });
    }
  }

  /** The options that lead to the primary. */
  async locate(life: Lifetime): Promise<RedisOptions> {
    const timeoutMs = this.source.options.sentinelCommandTimeout ?? ASK_MS;
    let failure = '';
    for (const sentinel of this.known) {
      const attempt = life.child();
      try {
        const primary = await attempt.within(timeoutMs, this.ask(sentinel, attempt));
        if (!primary) throw unavailable(`no reply for ${timeoutMs} ms`);
        this.askFirst(sentinel);
        return primary;
      } catch (error) {
        failure = `${addressOf(sentinel)}: ${messageOf(error)}`;
      } finally {
        attempt.end();
      }
    }
    throw unavailable(`no Sentinel names the primary (${failure})`);
  }

  /** Calls `listener` if, during `life`, a Sentinel announces a primary other than that one. */
  onSwitch(life: Lifetime, primary: RedisOptions, listener: () => void): void {
    const onAddress = (address: string) => address === addressOf(primary) || listener();
    this.listeners.add(onAddress);
    life.onEnd(() => this.listeners.delete(onAddress));
  }

  private async ask(sentinel: RedisOptions, life: Lifetime): Promise<RedisOptions> {
    const {
      name = '',
      natMap,
      updateSentinels,
      enableTLSForSentinelMode,
      tls,
    } = this.source.options;
    const connection = await this.open(sentinel, life);
    const send = <Reply>(command: string) => connection.send<Reply>('sentinel', [command, name]);
    const primary = await send<[string, string] | null>('get-master-addr-by-name');
    if (!primary) throw unavailable(`it monitors no primary named ${show(name)}`);
    const peers = updateSentinels && (await send<string[][]>('sentinels').catch(ignoreRefusal));
    for (const peer of peers || []) {
      const field = (key: string) => peer[peer.indexOf(key) + 1];
      if (field('flags').includes('disconnected')) continue;
      this.add(mapAddress(natMap, field('ip'), Number(field('port'))));
    }
    const address = mapAddress(natMap, primary[0], Number(primary[1]));
    return { ...address, path: undefined, tls: enableTLSForSentinelMode ? tls : undefined };
  }

  private add(sentinel: RedisOptions): void {
    if (this.known.some((other) => addressOf(other) === addressOf(sentinel))) return;
    this.known = [...this.known, sentinel];
    const limit = this.source.options.sentinelMaxConnections ?? MAX_LISTENED_TO;
    if (this.known.length <= limit) void this.keepListening(sentinel);
  }

  private askFirst(sentinel: RedisOptions): void {
    const at = this.known.indexOf(sentinel);
    this.known = [...this.known.slice(at), ...this.known.slice(0, at)];
  }

  private async keepListening(sentinel: RedisOptions): Promise<void> {
    for (let failures = 0; !this.life.ended; failures++) {
      const attempt = this.life.child();
      try {
        const connection = await this.open(sentinel, attempt);
        connection.onMessage((_, text) => this.hear(sentinel, text.toString()));
        await connection.send('subscribe', ['+switch-master']);
        failures = 0;
        await connection.life.whenEnded();
      } catch {
        // Another Sentinel may tell, and the old primary ends the connections when it is demoted.
      }
      attempt.end();
      await this.life.pause(reconnectDelay(failures));
    }
  }

  /** The text is `<name> <old host> <old port> <new host> <new port>`. */
  private hear(sentinel: RedisOptions, text: string): void {
    const { name, natMap } = this.source.options;
    const words = text.split(' ');
    if (words.slice(0, -4).join(' ') !== name) return;
    const [host, port] = words.slice(-2);
    // The others may not know yet.
    this.askFirst(sentinel);
    const address = addressOf(mapAddress(natMap, host, Number(port)));
    for (const onAddress of this.listeners) onAddress(address);
  }

  private open({ host, port, family }: RedisOptions, life: Lifetime): Promise<Connection> {
    const { options } = this.source;
    const login = { username: options.sentinelUsername, password: options.sentinelPassword };
    const socket = { host, port, family: family ?? options.family, tls: options.sentinelTLS };
    return new Connection({ ...socket, ...login }, life).open();
  }
}

function unavailable(message: string): KeyspaceError {
  return new KeyspaceError('UNAVAILABLE', message);
}
