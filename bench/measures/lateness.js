import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanup, fillKeys, RedisCluster, RedisServer } from '../../test/support/index.js';
import { drawChart } from '../chart.js';
import { Contender } from '../contender.js';
import { medians, percentile, print } from '../figures.js';
import { writeOrders } from '../server.js';
import { scaled } from '../settings.js';

const ORDERS = 1000;
const PATIENCE_MS = 60_000;
const OTHER_KEYS = scaled(1_000_000);
const BESIDE = `beside ${OTHER_KEYS.toLocaleString('en')} other keys with a TTL`;

const planFrom = (leadMs) => ({ count: ORDERS, firstAt: Date.now() + leadMs, spreadMs: 2000 });

async function latenessOf(contender, plan) {
  await sleep(plan.firstAt + plan.spreadMs - Date.now());
  await contender.received(plan.count, { timeoutMs: PATIENCE_MS }).catch(() => undefined);
  const { lateness } = await contender.ask('tally');
  const all = [...lateness, ...Array(plan.count - lateness.length).fill(Infinity)];
  return {
    'arrived %': (100 * lateness.length) / plan.count,
    'min ms': percentile(all, 1 / all.length),
    'p50 ms': percentile(all, 0.5),
    'p99 ms': percentile(all, 0.99),
  };
}

/** The orders fall due a second after boot, while the module's first scan still runs. */
const trial = (otherKeys, name, options) => async (server) => {
  await fillKeys(server.admin, otherKeys);
  const contender = await Contender.start(name, server, options);
  const plan = planFrom(1000);
  await contender.ask('reset', { plan });
  const isScheduler = name === 'bullmq' || ['durable', 'reminder'].includes(options.mode);
  await (isScheduler ? contender.ask('schedule', plan) : writeOrders(server, plan));
  return latenessOf(contender, plan);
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
  const rows = await medians({
    ...timely(OTHER_KEYS),
    'module, reminder': trial(OTHER_KEYS, 'module', { mode: 'reminder' }),
  });
  const [subscriber] = await plainSubscriber([OTHER_KEYS]);
  const title = `Lateness of 1,000 orders due over 2 s, ${BESIDE}`;
  print(title, { ...rows, 'ioredis subscriber, one run': subscriber });
}

const steadyTrial = (name) => async (cluster) => {
  const spreadMs = scaled(6000);
  const contender = await Contender.start(name, cluster, { mode: 'durable' });
  const plan = { count: 5 * spreadMs, firstAt: Date.now() + 1000 + 1.5 * spreadMs, spreadMs };
  await contender.ask('reset', { plan });
  await contender.ask('bulk', plan);
  if (Date.now() >= plan.firstAt) throw new Error('The orders were not written in time');
  return latenessOf(contender, plan);
};

export async function clusterLateness() {
  const trials = { module: steadyTrial('module'), BullMQ: steadyTrial('bullmq') };
  const rows = await medians(trials, { start: () => RedisCluster.start() });
  print('Lateness at 5,000 expiries a second, on a Cluster of three', rows);
}

export async function chart() {
  const sizes = [100, 1000, 10_000, 100_000, 1_000_000].map(scaled);
  const series = { 'ioredis subscriber': (await plainSubscriber(sizes)).map((r) => r['p99 ms']) };
  for (const size of sizes) {
    for (const [name, row] of Object.entries(await medians(timely(size)))) {
      (series[name] ??= []).push(row['p99 ms']);
    }
  }
  const columns = (values) => Object.fromEntries(sizes.map((size, i) => [size, values[i]]));
  const rows = Object.entries(series).map(([name, values]) => [name, columns(values)]);
  print('p99 lateness in ms, by the number of other keys with a TTL', Object.fromEntries(rows));
  const file = new URL('../../docs/lateness.svg', import.meta.url);
  writeFileSync(file, drawChart(sizes, series, PATIENCE_MS));
}
