// Being on time under strain: a fleet that restarts, more keys than memory, a paused server.
import { setTimeout as sleep } from 'node:timers/promises';
import { fillKeys, until } from '../../test/support/index.js';
import { Contender, startMany } from '../contender.js';
import { busyPercent, medians, percentile, print } from '../figures.js';
import { HOUR_MS } from '../orders.js';
import { serverCpuMs, writeOrders } from '../server.js';
import { scaled } from '../settings.js';

const ORDERS = 500;

/** Of all the calls that the contenders have had. */
async function latenessOf(contenders) {
  const tallies = await Promise.all(contenders.map((contender) => contender.call('tally')));
  const all = tallies.flatMap(({ lateness }) => lateness);
  return { 'p50 ms': percentile(all, 0.5), 'p99 ms': percentile(all, 0.99) };
}

const restartTrial = (mode, instances) => async (server) => {
  await fillKeys(server.admin, scaled(1_000_000));
  const processes = await startMany(instances, 'idle', server);
  const plan = { count: ORDERS, firstAt: Date.now() + 500, spreadMs: 10_000 };
  await writeOrders(server, plan);
  const callAll = (...args) => Promise.all(processes.map((each) => each.call(...args)));
  await callAll('reset', { plan });
  await callAll('start', 'module', { connection: server.connection, mode });
  const startedAt = performance.now();
  const percent = await busyPercent(
    () => serverCpuMs(server),
    () => Promise.all(processes.map((contender) => contender.scanned())),
  );
  const seconds = (performance.now() - startedAt) / 1000;
  const calls = mode === 'plain' ? instances * ORDERS : ORDERS;
  const total = async () => (await callAll('count')).reduce((sum, count) => sum + count);
  await until(async () => (await total()) >= calls, { timeoutMs: 15_000 }).catch(() => undefined);
  const arrived = (100 * (await total())) / calls;
  const lateness = await latenessOf(processes);
  return { 'scan s': seconds, 'Redis busy %': percent, 'arrived %': arrived, ...lateness };
};

export const restart = (mode) => async () => {
  const trials = { '1 instance': restartTrial(mode, 1), '8 instances': restartTrial(mode, 8) };
  const title = `Boot beside ${scaled(1_000_000)} keys, while ${ORDERS} older ${mode} orders fall due in 10 s`;
  print(title, await medians(trials));
};

const crowdedTrial = (heapMb) => async (server) => {
  const parts = 130;
  for (let part = 0; part < parts; part++) {
    const ttlMs = HOUR_MS + ((part * 37) % parts) * 10_000;
    await fillKeys(server.admin, scaled(10_000), { prefix: `cache:${part}:`, ttlMs });
  }
  process.env.NODE_OPTIONS = `--max-old-space-size=${heapMb}`;
  const contender = await Contender.start('every-expiry', server);
  delete process.env.NODE_OPTIONS;
  const startedAt = performance.now();
  const plan = { count: ORDERS, firstAt: Date.now() + 1000, spreadMs: 10_000 };
  await contender.call('reset', { plan });
  await writeOrders(server, plan);
  await contender.scanned();
  const seconds = (performance.now() - startedAt) / 1000;
  await contender.received(ORDERS);
  const { heapAtBoot, budget, longestStallMs } = await contender.call('strain');
  return {
    'scan s': seconds,
    deadlines: (await contender.call('status')).deadlines,
    'budget MB': budget / 1e6,
    'held MB': ((await contender.call('heap')) - heapAtBoot) / 1e6,
    'longest stall ms': longestStallMs,
    ...(await latenessOf([contender])),
  };
};

export const crowded = (heapMb) => async () => {
  const trials = { [`${heapMb} MB heap`]: crowdedTrial(heapMb) };
  const title = `@OnKeyExpired() beside ${scaled(1_300_000)} cache keys; orders fall due during its scan`;
  print(title, await medians(trials));
};

const pausedTrial = (pauseMs) => async (server) => {
  await fillKeys(server.admin, scaled(1_000_000));
  const contender = await Contender.start('module', server, { mode: 'plain' });
  await contender.scanned();
  await writeOrders(server, { count: ORDERS, firstAt: Date.now() + 500, spreadMs: 1000 });
  await contender.reaches(({ deadlines }) => deadlines === ORDERS);
  // Lateness counts from the end of the pause.
  await contender.call('reset', { plan: { count: ORDERS, firstAt: Date.now() + pauseMs } });
  await server.call('CLIENT', 'PAUSE', pauseMs, 'WRITE');
  await sleep(pauseMs);
  await contender.received(ORDERS, { timeoutMs: 10_000 });
  const { counters } = await contender.call('status');
  return { ...(await latenessOf([contender])), 'gaps after boot': counters.gaps - 1 };
};

export async function paused() {
  const trials = { '2 s': pausedTrial(2000), '10 s': pausedTrial(10_000) };
  print(
    `From the end of CLIENT PAUSE WRITE to the ${ORDERS} expiries within it`,
    await medians(trials),
  );
}
