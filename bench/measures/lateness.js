import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanup, fillKeys, RedisServer } from '../../test/support/index.js';
import { drawChart } from '../chart.js';
import { Contender } from '../contender.js';
import { FEW_RUNS, medians, percentile, print } from '../figures.js';
import { writeOrders } from '../server.js';

const ORDERS = 1000;
const PATIENCE_MS = 60_000;
/** Orders written before boot lie this far ahead, which gives the scan time to find them. */
const SCAN_LEAD_MS = 40_000;

const planFrom = (leadMs) => ({ count: ORDERS, firstAt: Date.now() + leadMs, spreadMs: 2000 });

async function latenessOf(contender, plan) {
  await sleep(plan.firstAt + plan.spreadMs - Date.now());
  await contender.received(ORDERS, { timeoutMs: PATIENCE_MS }).catch(() => undefined);
  const { lateness } = await contender.call('tally');
  const all = [...lateness, ...Array(ORDERS - lateness.length).fill(Infinity)];
  return {
    'arrived %': (100 * lateness.length) / ORDERS,
    'min ms': Math.min(...all),
    'p50 ms': percentile(all, 0.5),
    'p99 ms': percentile(all, 0.99),
  };
}

/** The orders fall due a second after boot, while the module's first scan still runs. */
const trial = (otherKeys, name, options) => async (server) => {
  await fillKeys(server.admin, otherKeys);
  const contender = await Contender.start(name, server, options);
  // Else V8 collects the garbage of boot, once, in mid-run. One row shows what that does.
  if (!options.keepsGarbage) await contender.call('heap');
  const plan = planFrom(1000);
  await contender.call('reset', { plan });
  const isScheduler = name === 'bullmq' || options.mode === 'durable';
  await (isScheduler ? contender.call('schedule', plan) : writeOrders(server, plan));
  return latenessOf(contender, plan);
};

const beforeBoot = (otherKeys) => async (server) => {
  await fillKeys(server.admin, otherKeys);
  const plan = planFrom(SCAN_LEAD_MS);
  await writeOrders(server, plan);
  return latenessOf(await Contender.start('module', server, { mode: 'plain' }, { plan }), plan);
};

const timely = (otherKeys) => ({
  'module, plain': trial(otherKeys, 'module', { mode: 'plain' }),
  'module, durable': trial(otherKeys, 'module', { mode: 'durable' }),
  BullMQ: trial(otherKeys, 'bullmq', {}),
});

/** It mostly waits, so the sizes run side by side, once, each on a server of its own. */
async function plainSubscriber(sizes) {
  const options = { event: 'expired', flags: 'Ex' };
  const servers = await Promise.all(sizes.map(() => RedisServer.start()));
  for (const [index, size] of sizes.entries()) await fillKeys(servers[index].admin, size);
  const results = await Promise.all(servers.map(trial(0, 'ioredis', options)));
  await cleanup();
  return results;
}

export async function lateness() {
  const title = '1,000 orders due over 2 s, beside 1,000,000 other keys with a TTL';
  const uncollected = trial(1_000_000, 'module', { mode: 'durable', keepsGarbage: true });
  const rows = await medians({ ...timely(1_000_000), "durable, with boot's garbage": uncollected });
  const early = await medians({ 'module, written before boot': beforeBoot(1_000_000) }, FEW_RUNS);
  const [subscriber] = await plainSubscriber([1_000_000]);
  print(`Lateness: ${title}`, { ...rows, ...early, 'ioredis subscriber, within 60 s': subscriber });
}

export async function chart() {
  const sizes = [100, 1000, 10_000, 100_000, 1_000_000];
  const series = { 'ioredis subscriber': (await plainSubscriber(sizes)).map((r) => r['p99 ms']) };
  for (const size of sizes) {
    for (const [name, row] of Object.entries(await medians(timely(size), FEW_RUNS))) {
      (series[name] ??= []).push(row['p99 ms']);
    }
  }
  const columns = (values) => Object.fromEntries(sizes.map((size, i) => [size, values[i]]));
  const rows = Object.entries(series).map(([name, values]) => [name, columns(values)]);
  print('p99 lateness in ms, by the number of other keys with a TTL', Object.fromEntries(rows));
  const file = new URL('../../docs/lateness.svg', import.meta.url);
  writeFileSync(file, drawChart(sizes, series, PATIENCE_MS));
}
