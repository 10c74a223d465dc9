import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { serverBinary } from './server-binary.js';
import { until } from './until.js';
import { killOnOwnExit } from './watchdog.js';

const READY = /ready to accept connections|Sentinel ID is/i;

/** One run of the server binary, from spawn to exit. */
export class ServerProcess {
  running = true;
  #child;
  #exit;
  #logFile;

  /**
   * @param {string[]} args
   * @param {string} dir
   */
  constructor(args, dir) {
    this.#logFile = join(dir, 'server.log');
    const log = openSync(this.#logFile, 'w');
    this.#child = spawn(serverBinary, args, { stdio: ['ignore', log, log] });
    closeSync(log);
    killOnOwnExit(this.#child);
    // A forgotten server must not keep its parent from exiting.
    this.#child.unref();
    this.#exit = new Promise((resolve) => {
      this.#child.once('exit', resolve).once('error', resolve);
    }).then(() => {
      this.running = false;
    });
  }

  get pid() {
    return this.#child.pid;
  }

  log() {
    return readFileSync(this.#logFile, 'utf8');
  }

  /** Reads the log, as a PING might be refused by an ACL or answered by the port's other owner. */
  async ready() {
    await until(() => !this.running || READY.test(this.log()), {
      timeoutMs: 30_000,
      intervalMs: 2,
      message: () => `the server to start. Its log:\n${this.log()}`,
    });
    if (!this.running) throw new Error(`The server exited at start. Its log:\n${this.log()}`);
  }

  /** @param {NodeJS.Signals} signal */
  signal(signal) {
    this.#child.kill(signal);
  }

  async kill() {
    this.#child.ref();
    this.signal('SIGKILL');
    await this.#exit;
  }
}
