import { fork } from 'node:child_process';
import { once } from 'node:events';
import { onCleanup, until } from '../test/support/index.js';

const POLL_MS = 50;

/** Drives a file of contenders/ in a child process. */
export class Contender {
  #child = fork(new URL('contender-process.js', import.meta.url), {
    // With BENCH_PROFILE set, a contender leaves a CPU profile in that folder.
    execArgv: ['--expose-gc', ...profileFlags(process.env.BENCH_PROFILE)],
  });
  #calls = new Map();
  #nextId = 0;

  constructor() {
    onCleanup(() => this.stop());
    this.#child.on('message', ({ id, result, error }) => {
      const { resolve, reject } = this.#calls.get(id);
      this.#calls.delete(id);
      if (error) reject(new Error(error));
      else resolve(result);
    });
  }

  static async start(name, server, options = {}, tally = {}) {
    const contender = new Contender();
    await contender.call('reset', tally);
    const { connection, seeds } = server;
    await contender.call('start', name, { connection, seeds, ...options });
    return contender;
  }

  get pid() {
    return this.#child.pid;
  }

  call(command, ...args) {
    return new Promise((resolve, reject) => {
      this.#calls.set(this.#nextId, { resolve, reject });
      this.#child.send({ id: this.#nextId++, command, args });
    });
  }

  received(count, { timeoutMs = 300_000, intervalMs = POLL_MS } = {}) {
    return until(async () => (await this.call('count')) >= count, { timeoutMs, intervalMs });
  }

  reaches(condition) {
    const options = { timeoutMs: 600_000, intervalMs: POLL_MS };
    return until(async () => condition(await this.call('status')), options);
  }

  scanned() {
    return this.reaches(({ scanning }) => !scanning);
  }

  async stop() {
    if (!this.#child.connected) return;
    this.#child.disconnect();
    await once(this.#child, 'exit');
  }
}

function profileFlags(folder) {
  return folder ? ['--cpu-prof', `--cpu-prof-dir=${folder}`] : [];
}

export const startMany = (count, ...args) =>
  Promise.all(Array.from({ length: count }, () => Contender.start(...args)));

export async function sumOf(contenders, command) {
  const values = await Promise.all(contenders.map((contender) => contender.call(command)));
  return values.reduce((sum, value) => sum + value, 0);
}
