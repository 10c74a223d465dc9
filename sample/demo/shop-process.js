import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { killOnOwnExit, onCleanup, reservePort, until } from '../../test/support/index.js';

export const WAIT = { timeoutMs: 30_000, intervalMs: 20 };

const cwd = fileURLToPath(new URL('..', import.meta.url));

/** The shop as a process of its own, which the demo can only reach by HTTP and signals. */
export class ShopProcess {
  /** @type {string[]} What it has logged, over all of its runs. */
  log = [];
  #child;
  #port;
  #env;

  /** @param {Record<string, string | number>} env What src/config.ts reads. */
  constructor(env) {
    this.#env = env;
  }

  static async compile() {
    const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
    const args = [tsc, '-p', 'tsconfig.build.json', '--noCheck'];
    await promisify(execFile)(process.execPath, args, { cwd });
  }

  async start() {
    this.#port ??= (await reservePort()).port;
    const env = { ...process.env, ...this.#env, PORT: this.#port, NO_COLOR: '1' };
    const child = (this.#child = spawn(process.execPath, ['dist/main.js'], { cwd, env }));
    killOnOwnExit(child);
    onCleanup(() => child.kill('SIGKILL'));
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => this.log.push(line));
    }
    await this.healthIs(200);
  }

  /** @param {NodeJS.Signals} signal */
  async kill(signal) {
    if (!this.#child.kill(signal)) throw new Error('The shop had ended by itself');
    await once(this.#child, 'close');
  }

  /** The messages that it has logged with that text in them, without Nest's preamble. */
  logged(text) {
    return this.log
      .filter((line) => line.includes(text))
      .map((line) => line.replace(/^.*?\[Shop\] /, ''));
  }

  /** Waits for the first such message. */
  logs(text) {
    return until(() => this.logged(text)[0], { ...WAIT, message: `the shop to log "${text}"` });
  }

  async healthIs(code) {
    const options = { ...WAIT, message: `/health to answer ${code}` };
    await until(async () => (await this.get('/health')).code === code, options);
  }

  get(path) {
    return this.#request(path);
  }

  async post(path, content = {}, moreHeaders = {}) {
    const headers = { 'content-type': 'application/json', ...moreHeaders };
    const init = { method: 'POST', headers, body: JSON.stringify(content) };
    const { code, body } = await this.#request(path, init);
    if (code >= 300) throw new Error(`POST ${path} answered ${code}: ${body.message}`);
    return body;
  }

  async #request(path, init) {
    const response = await fetch(`http://127.0.0.1:${this.#port}${path}`, init);
    return { code: response.status, body: await response.json() };
  }
}
