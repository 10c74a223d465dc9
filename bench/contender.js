import { fileURLToPath } from 'node:url';
import { NodeProcess, onCleanup, until } from '../test/support/index.js';

const PROGRAM = fileURLToPath(new URL('contender-process.js', import.meta.url));
const POLL_MS = 50;

/** With `BENCH_PROFILE` set, a contender leaves a CPU profile in that folder. */
const { BENCH_PROFILE } = process.env;
const NODE_FLAGS = BENCH_PROFILE ? ['--cpu-prof', `--cpu-prof-dir=${BENCH_PROFILE}`] : [];

/** A file of contenders/, in a process of its own. */
export class Contender extends NodeProcess {
  constructor() {
    super([...NODE_FLAGS, PROGRAM]);
    onCleanup(() => this.stop());
    void this.exited.then(() => process.stderr.write(this.log()));
  }

  static async start(name, { connection, seeds }, options = {}, tally = {}) {
    const contender = new Contender();
    await contender.ask('reset', tally);
    await contender.ask('start', name, { connection, seeds, ...options });
    return contender;
  }

  received(count, { timeoutMs = 300_000, intervalMs = POLL_MS } = {}) {
    return until(async () => (await this.ask('count')) >= count, { timeoutMs, intervalMs });
  }

  scanned() {
    const options = { timeoutMs: 600_000, intervalMs: POLL_MS };
    return until(async () => !(await this.ask('status')).scanning, options);
  }

  /** Unlike a kill, it lets the profile be written. */
  async stop() {
    this.ask('exit').catch(() => {});
    await this.exited;
  }
}

export const startMany = (count, ...args) =>
  Promise.all(Array.from({ length: count }, () => Contender.start(...args)));

export const askAll = (contenders, ...command) =>
  Promise.all(contenders.map((contender) => contender.ask(...command)));

export async function sumOf(contenders, command) {
  return (await askAll(contenders, command)).reduce((sum, value) => sum + value, 0);
}

export const allScanned = (contenders) => Promise.all(contenders.map((each) => each.scanned()));
