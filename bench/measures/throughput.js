import { setTimeout as sleep } from 'node:timers/promises';
import { Contender } from '../contender.js';
import { medians, print, withRatio } from '../figures.js';
import { HOUR_MS } from '../orders.js';
import { infoField } from '../server.js';

const ORDERS = 50_000;
const DURABLE = { mode: 'durable' };

/** The orders fall due while no worker runs. Timed from the first call of the handler to the last. */
const drainTrial = (name, options, leadMs) => async (server) => {
  const producer = await Contender.start(name, server, { ...options, workers: false });
  const plan = { count: ORDERS, firstAt: Date.now() + leadMs };
  await producer.call('schedule', plan);
  await producer.stop();
  await sleep(Math.max(0, plan.firstAt - Date.now()));
  const worker = await Contender.start(name, server, options, { target: ORDERS });
  await worker.received(ORDERS);
  return { 'orders/s': (1000 * ORDERS) / (await worker.call('tally')).ms };
};

export async function drain() {
  const rows = await medians({
    module: drainTrial('module', DURABLE, 2000),
    BullMQ: drainTrial('bullmq', {}, 5000),
  });
  print('Drain 50,000 due orders, concurrency 64', withRatio(rows, 'orders/s', 'BullMQ'));
}

/** The worker runs in the same process, so the module also hears and checks each of its writes. */
const scheduleTrial = (name, options) => async (server) => {
  const contender = await Contender.start(name, server, options);
  const before = await infoField(server, 'memory', 'used_memory');
  const plan = { count: ORDERS, firstAt: Date.now() + HOUR_MS, spreadMs: HOUR_MS };
  const ms = await contender.call('schedule', plan);
  const bytes = (await infoField(server, 'memory', 'used_memory')) - before;
  return { 'orders/s': (1000 * ORDERS) / ms, 'Redis B/order': bytes / ORDERS };
};

export async function schedule() {
  const rows = await medians({
    module: scheduleTrial('module', DURABLE),
    BullMQ: scheduleTrial('bullmq', {}),
  });
  print('Schedule 50,000 orders, 64 callers', withRatio(rows, 'orders/s', 'BullMQ'));
}
