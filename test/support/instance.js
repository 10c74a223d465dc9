import { fork } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onCleanup } from './cleanup.js';
import { makeTempFolder } from './temp-folder.js';
import { killOnOwnExit } from './watchdog.js';

const PROGRAM = fileURLToPath(new URL('instance-process.js', import.meta.url));

/**
 * What the handler does. Without any of it, it succeeds at once.
 * @typedef {object} Behaviour
 * @property {number} [delayMs] Takes that long.
 * @property {number} [failAttempts] Throws on the attempts up to that one.
 * @property {boolean} [hold] Does not end before `release()`.
 * @property {string[]} [crashOn] Kills its process on these keys.
 */

/**
 * @typedef {object} InstanceOptions
 * @property {string | object} [connection] A URL or ioredis options.
 * @property {{ host: string, port: number }[]} [seeds] Of a Cluster, in place of `connection`.
 * @property {object} [module] Further options of the module.
 * @property {string | string[]} [pattern] Default `order:<id>`.
 * @property {object | object[]} [durable] The option, or one per handler. Default group `orders`.
 *   One with `beforeMs` is for reminders.
 * @property {{ group: string }} [shared] Makes the handler a shared one, in place of a durable one.
 * @property {string[]} [types] The events that a shared handler takes.
 * @property {number} [concurrency]
 * @property {Behaviour} [behaviour]
 * @property {number} [clockSkewMs] Added to the process's `Date`.
 * @property {string} [program] A copy of instance-process.js, inside another copy of the package.
 */

/**
 * One call of a handler. Times are the machine's, in milliseconds since the epoch.
 * @typedef {object} Call
 * @property {string} group
 * @property {string} id
 * @property {string} type
 * @property {string} key
 * @property {string | Record<string, string> | undefined} value
 * @property {number} attempt
 * @property {boolean} [inDoubt]
 * @property {number} expiredAt Or a reminder's `expiresAt`.
 * @property {number} startedAt
 * @property {number} [endedAt]
 * @property {'done' | 'threw'} [outcome] Absent while it runs, and if the process died meanwhile.
 * @property {boolean} [aborted] Whether its `signal` had aborted when it ended.
 */

/** An app with a durable handler, in a process of its own that can be killed or frozen. */
export class Instance {
  running = true;
  #child;
  #journal;
  #output = '';
  #waiting = new Map();
  #serial = 0;

  /**
   * Resolves once the app has booted.
   * @param {InstanceOptions} options
   */
  static async start(options) {
    const instance = new Instance(options);
    await instance.ready;
    return instance;
  }

  /** @param {InstanceOptions} options */
  constructor(options) {
    const folder = makeTempFolder();
    this.#journal = join(folder.path, 'calls.jsonl');
    writeFileSync(this.#journal, '');
    this.#child = fork(options.program ?? PROGRAM, [this.#journal, JSON.stringify(options)], {
      execArgv: [],
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    });
    killOnOwnExit(this.#child);
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream.on('data', (chunk) => (this.#output += chunk));
    }
    this.#child.on('message', ({ serial, result, error }) => {
      const { resolve, reject } = this.#waiting.get(serial);
      this.#waiting.delete(serial);
      if (error) reject(Object.assign(new Error(error.message), { code: error.code }));
      else resolve(result);
    });
    /** Gives the exit code, or the name of the signal. */
    this.exited = new Promise((resolve) => {
      this.#child.once('close', (code, signal) => {
        this.running = false;
        for (const { reject } of this.#waiting.values()) reject(this.#gone());
        resolve(code ?? signal);
      });
    });
    /** Settles with the boot. */
    this.ready = this.#answer(0);
    // An instance may be killed while it boots, with nobody waiting for it.
    this.ready.catch(() => {});
    onCleanup(async () => {
      await this.kill();
      folder.remove();
    });
  }

  /** The app's warnings and errors. */
  log() {
    return this.#output;
  }

  /**
   * Every call so far, in the order of their starts. Also after the process has died.
   * @returns {Call[]}
   */
  calls() {
    const calls = [];
    for (const line of readFileSync(this.#journal, 'utf8').split('\n').slice(0, -1)) {
      const { index, ...facts } = JSON.parse(line);
      calls[index] = { ...calls[index], ...facts };
    }
    return calls;
  }

  /** The calls that succeeded. */
  done() {
    return this.calls().filter(({ outcome }) => outcome === 'done');
  }

  /**
   * Calls `set`, `expire` or `cancel` of the app's `ExpiringKeys`; `at` may be a number.
   * Rejects with the code `INSTANCE_GONE` if the process ends first.
   */
  keys(method, ...args) {
    return this.#ask('keys', method, ...args);
  }

  /** Calls a method of the app's `DurableGroups`. Dates come back as text. */
  groups(method, ...args) {
    return this.#ask('groups', method, ...args);
  }

  status() {
    return this.#ask('status');
  }

  /** Lets the held calls end, and holds no more. */
  release() {
    return this.#ask('release');
  }

  pause() {
    this.#child.kill('SIGSTOP');
  }

  resume() {
    this.#child.kill('SIGCONT');
  }

  async kill() {
    this.#child.kill('SIGKILL');
    await this.exited;
  }

  /** Closes the app, and gives the exit code once the process has ended by itself. */
  stop() {
    this.#ask('stop').catch(() => {});
    return this.exited;
  }

  #ask(command, ...args) {
    if (!this.running) return Promise.reject(this.#gone());
    const serial = ++this.#serial;
    // A failure to send means that the process has ended, which rejects the answer.
    this.#child.send({ serial, command, args }, () => {});
    return this.#answer(serial);
  }

  #answer(serial) {
    return new Promise((resolve, reject) => this.#waiting.set(serial, { resolve, reject }));
  }

  #gone() {
    const error = new Error(`The instance has ended. Its log:\n${this.#output}`);
    return Object.assign(error, { code: 'INSTANCE_GONE' });
  }
}
