import { buildBacklog, drainBacklog } from '../backlog.js';
import { medians, print, withRatio } from '../figures.js';
import { LARGE, SMALL } from '../orders.js';
import { scaled } from '../settings.js';
import { cpuTrial } from './cpu.js';

const drainTrial = (options) => async (server) => {
  const count = scaled(20_000);
  await buildBacklog('module', server, options, count);
  return { 'orders/s': (await drainBacklog('module', server, options, count)).rate };
};

/** `around` only calls `next()`. The schema is zod's, and without it the handler only parses. */
export async function features() {
  for (const bytes of [SMALL, LARGE]) {
    const drain = (options) => drainTrial({ mode: 'durable', bytes, ...options });
    const rows = await medians({
      neither: drain({}),
      around: drain({ around: true }),
      schema: drain({ schema: true }),
    });
    print(`Draining orders of ${bytes} bytes`, withRatio(rows, 'orders/s', 'neither'));
  }
  const plain = (options) =>
    cpuTrial('module', { mode: 'set', handlers: 1, ...options }, { start: 'h' });
  const rows = await medians({
    without: plain({}),
    around: plain({ around: true }),
    shared: plain({ shared: true }),
  });
  print('App CPU per plain event', withRatio(rows, 'app µs', 'without'));
}
