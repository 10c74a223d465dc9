import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onCleanup } from './cleanup.js';
import { NodeProcess } from './node-process.js';
import { makeTempFolder } from './temp-folder.js';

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
export class Instance extends NodeProcess {
  #journal;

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
    onCleanup(() => folder.remove());
    const journal = join(folder.path, 'calls.jsonl');
    writeFileSync(journal, '');
    super([options.program ?? PROGRAM, journal, JSON.stringify(options)]);
    this.#journal = journal;
    /** Settles with the boot. */
    this.ready = this.answer(0);
    // An instance may be killed while it boots, with nobody waiting for it.
    this.ready.catch(() => {});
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

  /** Calls `set`, `expire` or `cancel` of the app's `ExpiringKeys`; `at` may be a number. */
  keys(method, ...args) {
    return this.ask('keys', method, ...args);
  }

  /** Calls a method of the app's `DurableGroups`. Dates come back as text. */
  groups(method, ...args) {
    return this.ask('groups', method, ...args);
  }

  status() {
    return this.ask('status');
  }

  /** Lets the held calls end, and holds no more. */
  release() {
    return this.ask('release');
  }

  /** Closes the app, and gives the exit code once the process has ended by itself. */
  stop() {
    this.ask('stop').catch(() => {});
    return this.exited;
  }
}
