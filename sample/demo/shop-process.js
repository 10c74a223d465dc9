import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { killOnOwnExit, onCleanup, reservePort, until } from '../../test/support/index.js';

const cwd = fileURLToPath(new URL('..', import.meta.url));

/** The shop as a process of its own, which the demo can only reach by HTTP and signals. */
export class ShopProcess {
  /** @type {string[]} What it has logged, over all of its runs. */
  log = [];
  #child;
  #port;

  static async compile() {
    const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
    const args = [tsc, '-p', 'tsconfig.build.json', '--noCheck'];
    await promisify(execFile)(process.execPath, args, { cwd });
  }

  async start(redisUrl) {
    this.#port ??= (await reservePort()).port;
    const env = { ...process.env, REDIS_URL: redisUrl, PORT: this.#port, NO_COLOR: '1' };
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

  async healthIs(code) {
    const options = { timeoutMs: 30_000, intervalMs: 50, message: `/health to answer ${code}` };
    await until(async () => (await this.get('/health')).code === code, options);
  }

  get(path) {
    return this.#request(path);
  }

  async post(path, content = {}) {
    const headers = { 'content-type': 'application/json' };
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
