import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { NodeProcess, reservePort, runNode, until } from '../../test/support/index.js';

export const WAIT = { timeoutMs: 30_000, intervalMs: 20 };

const inSample = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** The shop as a process of its own, which the demo reaches by HTTP. */
export class ShopProcess {
  /** @param {Record<string, string | number>} env What src/config.ts reads. */
  static async build(env) {
    const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
    await runNode([tsc, '-p', inSample('tsconfig.build.json'), '--noCheck']);
    return new ShopProcess({ ...env, PORT: (await reservePort()).port });
  }

  constructor(env) {
    this.env = env;
  }

  async start() {
    this.process = new NodeProcess([inSample('dist/main.js')], this.env);
    await until(() => this.request('GET', '/health'), { ...WAIT, message: 'the shop to start' });
  }

  /** Waits until it has logged that text. */
  logs(text) {
    const options = { ...WAIT, message: `the shop to log "${text}"` };
    return until(() => this.process.log().includes(text), options);
  }

  async request(method, path, content) {
    const headers = { 'content-type': 'application/json' };
    const init = { method, headers, body: JSON.stringify(content) };
    const response = await fetch(`http://127.0.0.1:${this.env.PORT}${path}`, init);
    if (!response.ok) throw new Error(`${method} ${path} answered ${response.status}`);
    return response.json();
  }
}
