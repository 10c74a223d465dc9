import { execFileSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../test/support/index.js';
import { Contender, startMany, sumOf } from '../contender.js';
import { medians, print } from '../figures.js';
import { pendingPlan } from '../orders.js';
import { infoField, longestCallMs, serverCpuMs, startSlowLog, writeOrders } from '../server.js';

const EXPIRIES = 50_000;
const STEP = 50_000;
const BURST_LEAD_MS = 60_000;

/** In steps that the contender keeps up with, so that it is measured at rest. */
async function write(server, contender, mode, plan) {
  if (mode === 'durable') return contender.call('schedule', plan);
  const held = (await contender.call('status')).deadlines;
  for (let done = 0; done < plan.count; done += STEP) {
    const firstAt = plan.firstAt + Math.floor((done * (plan.spreadMs ?? 0)) / plan.count);
    const spreadMs = ((plan.spreadMs ?? 0) * STEP) / plan.count;
    await writeOrders(server, {
      count: STEP,
      firstId: (plan.firstId ?? 0) + done,
      firstAt,
      spreadMs,
    });
    await contender.reaches(
      ({ deadlines }) => deadlines >= held + done + STEP || Date.now() > firstAt,
    );
  }
}

/** CPU per order, from its write to its handler, at 10,000 expiries a second. */
async function costPerOrder(server, contenders, mode) {
  const cpu = async () => [await sumOf(contenders, 'cpuMs'), await serverCpuMs(server)];
  const before = await cpu();
  const plan = { count: EXPIRIES, firstId: 2_000_000, firstAt: Date.now() + 4000, spreadMs: 5000 };
  await (mode === 'durable' ? contenders[0].call('schedule', plan) : writeOrders(server, plan));
  const calls = mode === 'durable' ? EXPIRIES : EXPIRIES * contenders.length;
  const isDone = async () => (await sumOf(contenders, 'count')) >= calls;
  await until(isDone, { timeoutMs: 120_000, intervalMs: 100 });
  const [app, redis] = (await cpu()).map((ms, index) => (1000 * (ms - before[index])) / EXPIRIES);
  return { 'app µs/instance': app / contenders.length, 'Redis µs': redis };
}

const pendingTrial = (mode, pending) => async (server) => {
  const contender = await Contender.start('module', server, { mode });
  await contender.scanned();
  // With the measured orders, as many as are held at most.
  await write(server, contender, mode, pendingPlan(pending - EXPIRIES));
  return costPerOrder(server, [contender], mode);
};

const heapTrial = (mode, count) => async (server) => {
  const contender = await Contender.start('module', server, { mode });
  await contender.scanned();
  const before = await contender.call('heap');
  await write(server, contender, mode, pendingPlan(count));
  return { bytes: ((await contender.call('heap')) - before) / count };
};

const instancesTrial = (mode, instances) => async (server) =>
  costPerOrder(server, await startMany(instances, 'module', server, { mode }), mode);

export async function growth() {
  const trials = {};
  for (const mode of ['plain', 'durable']) {
    trials[`${mode}, 100,000 pending`] = pendingTrial(mode, 100_000);
    trials[`${mode}, 1,000,000 pending`] = pendingTrial(mode, 1_000_000);
    trials[`${mode}, 6 instances`] = instancesTrial(mode, 6);
  }
  print('CPU per order, from its write to its handler', await medians(trials));

  const heaps = { plain: heapTrial('plain', 950_000), durable: heapTrial('durable', 950_000) };
  print('Heap retained per pending deadline', await medians(heaps, { rounds: 1 }));
}

/** The slow log counts the time in which Redis waits for a core, too. Needs Linux. */
async function keepApart(server, contender) {
  const pin = (cores, pid) => execFileSync('taskset', ['-a', '-c', '-p', cores, String(pid)]);
  pin('0', await infoField(server, 'server', 'process_id'));
  pin(`1-${availableParallelism() - 1}`, contender.pid);
}

const burstTrial = (mode, prepare) => async (server) => {
  const count = 1_000_000;
  const contender = await Contender.start('module', server, { mode }, { target: count });
  await prepare?.(server, contender);
  await startSlowLog(server, 1000);
  const plan = { count, firstAt: Date.now() + BURST_LEAD_MS };
  await write(server, contender, mode, plan);
  if (Date.now() >= plan.firstAt)
    throw new Error('The keys were not written before their deadline');
  // Those writes were another client's.
  if (mode === 'plain') await server.call('SLOWLOG', 'RESET');
  await sleep(plan.firstAt - Date.now());
  await contender.received(count, { timeoutMs: 120_000 }).catch(() => undefined);
  const seconds = (Date.now() - plan.firstAt) / 1000;
  return {
    handled: await contender.call('count'),
    seconds,
    'longest call ms': await longestCallMs(server),
  };
};

export async function burst() {
  const trials = {
    plain: burstTrial('plain'),
    durable: burstTrial('durable'),
    'durable, Redis on its own core': burstTrial('durable', keepApart),
  };
  const rows = await medians(trials, { rounds: 1 });
  for (const row of Object.values(rows)) row.handled = row.handled.toLocaleString('en');
  print('1,000,000 keys with one deadline (calls under 1 ms count as 0)', rows);
}
