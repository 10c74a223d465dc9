import { spawn } from 'node:child_process';
import { onCleanup } from './cleanup.js';
import { killOnOwnExit } from './watchdog.js';

/**
 * A Node program in a process of its own, which `cleanup()` kills. A program that takes commands
 * answers each message `{ serial, command, args }` with `{ serial, result }` or `{ serial, error }`.
 */
export class NodeProcess {
  running = true;
  stdout = '';
  stderr = '';
  #child;
  #waiting = new Map();
  #serial = 0;

  /**
   * @param {string[]} args Node's own, then the program and its arguments.
   * @param {Record<string, string | number>} [env] Added to the environment of this process.
   */
  constructor(args, env = {}) {
    this.#child = spawn(process.execPath, args, {
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    });
    killOnOwnExit(this.#child);
    for (const name of ['stdout', 'stderr']) {
      this.#child[name].setEncoding('utf8').on('data', (text) => (this[name] += text));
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
    onCleanup(() => this.kill());
  }

  /** All that it has printed. */
  log() {
    return this.stdout + this.stderr;
  }

  /** Rejects with the code `INSTANCE_GONE` if the process ends before it has answered. */
  ask(command, ...args) {
    if (!this.running) return Promise.reject(this.#gone());
    const serial = ++this.#serial;
    // A failure to send means that the process has ended, which rejects the answer.
    this.#child.send({ serial, command, args }, () => {});
    return this.answer(serial);
  }

  /** No command has the serial 0, so a program can send that answer unasked. */
  answer(serial) {
    return new Promise((resolve, reject) => this.#waiting.set(serial, { resolve, reject }));
  }

  pause() {
    this.#child.kill('SIGSTOP');
  }

  resume() {
    this.#child.kill('SIGCONT');
  }

  /** @param {NodeJS.Signals} [signal] */
  async kill(signal = 'SIGKILL') {
    this.#child.kill(signal);
    await this.exited;
  }

  #gone() {
    const error = new Error(`The process has ended. Its log:\n${this.log()}`);
    return Object.assign(error, { code: 'INSTANCE_GONE' });
  }
}

/** Gives the process once it has ended by itself, and rejects unless its exit code is 0. */
export async function runNode(args, env) {
  const run = new NodeProcess(args, env);
  const code = await run.exited;
  if (code !== 0) throw new Error(`The process has ended with ${code}. Its log:\n${run.log()}`);
  return run;
}
