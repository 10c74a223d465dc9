import { run } from '../../lib/cli/run.js';
import { OnKeyExpired, UnrecoverableError } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { until } from '../support/index.js';

export const HOUR_MS = 3_600_000;

/** Runs the command in this process, with only that environment. */
export async function shell(args, env = {}, isTTY = false) {
  const output = { stdout: '', stderr: '' };
  const stream = (name) => ({ isTTY, write: (text) => (output[name] += text) });
  const code = await run(args, { env, stdout: stream('stdout'), stderr: stream('stderr') });
  return { code, ...output };
}

/** Gives a function that runs a command which must succeed, and parses its JSON. */
export const jsonShell =
  (common, env = {}) =>
  async (...args) => {
    const { code, stdout, stderr } = await shell([...args, ...common, '--json'], env);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    return JSON.parse(stdout);
  };

/**
 * An app whose group `orders` has `order:later` scheduled, `order:failing` waiting for a retry, and
 * `order:dead` as a dead letter. After `mend()` its handler succeeds.
 */
export async function startShop(options) {
  let isMended = false;
  const durable = { group: 'orders', backoffMs: HOUR_MS };
  const orders = recorder(OnKeyExpired('order:*', { durable }), ({ key, value }) => {
    if (isMended) return;
    if (key.startsWith('order:dead')) throw new UnrecoverableError(`Bad ${key}: ${value?.length}`);
    throw new Error('Payment failed', { cause: new Error('database is down') });
  });
  const started = await startApp(options, [orders]);
  const { keys, groups } = started;
  const reaches = (expected) =>
    until(async () => (expect(await groups.stats('orders')).toMatchObject(expected), true));
  await keys.set('order:later', 'private later', { ttlMs: 2 * HOUR_MS });
  await keys.set('order:failing', 'private failing', { ttlMs: 0 });
  await keys.set('order:dead', 'private dead', { ttlMs: 0 });
  await reaches({ retrying: 1, dead: 1 });
  return { ...started, orders, reaches, mend: () => void (isMended = true) };
}
