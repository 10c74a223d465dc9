import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { certificates } from './certificates.js';
import { onCleanup } from './cleanup.js';
import { Clients, CLOSE_AT_ONCE } from './clients.js';
import { HOST, reservePort } from './ports.js';
import { serverVersion } from './server-binary.js';
import { ServerProcess } from './server-process.js';
import { makeTempFolder } from './temp-folder.js';
import { until } from './until.js';

/**
 * @typedef {object} ServerOptions
 * @property {string[]} [args] Extra arguments, such as `['--appendonly', 'yes']`.
 * @property {boolean} [tls] Serve TLS only, with a certificate from `certificates()`.
 * @property {string} [password] Of the default user.
 * @property {string} [sentinelConfig] Run as a Sentinel, with this configuration file.
 */

/** A real server on a loopback port of its own. It saves nothing unless asked to. */
export class RedisServer {
  host = HOST;
  version = serverVersion.version;
  isValkey = serverVersion.isValkey;
  atLeast = serverVersion.atLeast;

  #options;
  #reservation;
  #folder = makeTempFolder();
  #clients = new Clients();
  /** @type {ServerProcess} */
  #process;
  /** @type {Redis | undefined} */
  #admin;

  /** @param {ServerOptions} [options] */
  static async start(options = {}) {
    for (let attempt = 1; ; attempt++) {
      const server = new RedisServer(options, await reservePort());
      onCleanup(() => server.stop());
      try {
        if (options.sentinelConfig) writeFileSync(server.#sentinelFile, options.sentinelConfig);
        await server.#launch();
        return server;
      } catch (error) {
        await server.stop();
        if (attempt === 5 || !/address (already )?in use/i.test(error.message)) throw error;
      }
    }
  }

  /**
   * @param {ServerOptions} options
   * @param {{ port: number, release: () => void }} reservation
   */
  constructor(options, reservation) {
    this.#options = options;
    this.#reservation = reservation;
    this.port = reservation.port;
    this.dir = this.#folder.path;
  }

  get url() {
    const { tls, password } = this.#options;
    const credentials = password ? `:${encodeURIComponent(password)}@` : '';
    return `${tls ? 'rediss' : 'redis'}://${credentials}${this.host}:${this.port}`;
  }

  /**
   * The ioredis options that reach this server.
   * @returns {{ host: string, port: number, password?: string, tls?: { ca: string } }}
   */
  get connection() {
    const { tls, password } = this.#options;
    return {
      host: this.host,
      port: this.port,
      ...(password && { password }),
      ...(tls && { tls: { ca: certificates().ca } }),
    };
  }

  get running() {
    return this.#process.running;
  }

  /** The log of the latest run. */
  log() {
    return this.#process.log();
  }

  /**
   * A new client, which reconnects quickly and is closed with the server.
   * @param {import('ioredis').RedisOptions} [options]
   * @returns {Redis}
   */
  client(options = {}) {
    const patient = { retryStrategy: () => 20, maxRetriesPerRequest: null };
    return this.#clients.add(
      new Redis({ ...this.connection, ...CLOSE_AT_ONCE, ...patient, ...options }),
    );
  }

  /**
   * Sends one command as the default user. Unlike a client, it rejects while the server is down.
   * @param {string} command
   * @param {Array<string | number | Buffer>} args
   * @returns {Promise<any>}
   */
  call(command, ...args) {
    return this.admin.call(command, ...args);
  }

  /** The connection behind `call()`. It is replaced once lost, so do not keep it. */
  get admin() {
    if (!this.#admin || this.#admin.status === 'end') {
      const once = { retryStrategy: null, enableReadyCheck: false };
      this.#admin = new Redis({ ...this.connection, ...CLOSE_AT_ONCE, ...once });
      this.#admin.on('error', () => {});
    }
    return this.#admin;
  }

  /** Stops the process without closing its sockets, until `resume()`. */
  pause() {
    this.#process.signal('SIGSTOP');
  }

  resume() {
    this.#process.signal('SIGCONT');
  }

  /** A crash. The port and the files stay, for `restart()`. */
  async kill() {
    this.#admin?.disconnect();
    this.#admin = undefined;
    await this.#process.kill();
  }

  /** A clean exit, with an RDB file if `save`. The port and the files stay, for `restart()`. */
  async shutdown({ save = false } = {}) {
    // Success is a closed connection, so only a reply is a failure.
    await this.call('SHUTDOWN', save ? 'SAVE' : 'NOSAVE').catch((error) => {
      if (error.name === 'ReplyError') throw error;
    });
    await until(() => !this.running, { intervalMs: 2, message: 'the server to shut down' });
    await this.kill();
  }

  /**
   * Starts again on the same port and files, after a `kill()` if it is still running.
   * @param {{ args?: string[] }} [options] `args` replaces the earlier extra arguments.
   */
  async restart({ args = this.#options.args } = {}) {
    await this.kill();
    this.#options = { ...this.#options, args };
    await this.#launch();
  }

  /** Ends the server for good, with its clients, files and port. */
  async stop() {
    this.#clients.closeAll();
    if (this.#process) await this.kill();
    this.#reservation.release();
    this.#folder.remove();
  }

  get #sentinelFile() {
    return join(this.dir, 'sentinel.conf');
  }

  async #launch() {
    const { args = [], tls, password, sentinelConfig } = this.#options;
    const all = [
      ...(sentinelConfig ? [this.#sentinelFile, '--sentinel'] : dataArgs()),
      ...toArgs({ bind: this.host, dir: this.dir }),
      ...(tls ? tlsArgs(this.port) : toArgs({ port: this.port })),
      ...(password ? toArgs({ requirepass: password, masterauth: password }) : []),
      ...args,
    ];
    this.#process = new ServerProcess(all, this.dir);
    await this.#process.ready();
  }
}

/**
 * Turns `{ appendonly: 'yes' }` into `['--appendonly', 'yes']`.
 * @param {Record<string, string | number>} config
 */
export function toArgs(config) {
  return Object.entries(config).flatMap(([name, value]) => [`--${name}`, String(value)]);
}

function dataArgs() {
  return toArgs({
    save: '',
    // After a diskless sync, Redis 7.0 may send a replica nothing for a second.
    'repl-diskless-sync': 'no',
    ...(serverVersion.atLeast('7.0') && { 'enable-debug-command': 'local' }),
  });
}

function tlsArgs(port) {
  const { caFile, certFile, keyFile } = certificates();
  return toArgs({
    port: 0,
    'tls-port': port,
    'tls-ca-cert-file': caFile,
    'tls-cert-file': certFile,
    'tls-key-file': keyFile,
    'tls-auth-clients': 'no',
    'tls-replication': 'yes',
    'tls-cluster': 'yes',
  });
}
