// Both contenders go through the same steps, with the same pauses, in processes that are new.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../test/support/index.js';
import { drainBacklog } from '../backlog.js';
import { allScanned, askAll, Contender, startMany, sumOf } from '../contender.js';
import { HOUR_MS, pendingPlan } from '../orders.js';
import { nodesOf, serverCpuMs } from '../server.js';
import { scaled } from '../settings.js';

export const ORDERS = scaled(30_000);

const DURABLE = { mode: 'durable' };
/** After each step, so that the work which it leaves to the workers does not slow the next. */
const SETTLE_MS = 1000;
/** From the first write of a backlog to its deadline: enough for 5,000 orders a second. */
const LEAD_MS = 3 * SETTLE_MS + Math.ceil(ORDERS / 5);
/** About what a worker takes to connect, so it listens by the deadline but has not caught up. */
const BOOT_LEAD_MS = 100;

const perSecond = (ms) => (1000 * ORDERS) / ms;
const cpuByPrimary = (servers) => Promise.all(nodesOf(servers).map(serverCpuMs));

/** Writes orders that all have one deadline, and gives their plan. */
async function writeBacklog(api) {
  const plan = { count: ORDERS, firstId: ORDERS, firstAt: Date.now() + LEAD_MS };
  await api.ask('schedule', plan);
  if (plan.firstAt - Date.now() < SETTLE_MS) {
    throw new Error('The orders were written too slowly to fall due at one moment');
  }
  return plan;
}

/**
 * The time runs from the deadline to the last call on any worker, so that whatever a contender
 * does before its first call counts too. It ends with the workers closed.
 */
async function drain(name, workers, plan) {
  await askAll(workers, 'reset', { plan });
  await sleep(plan.firstAt - Date.now());
  const isDone = async () => (await sumOf(workers, 'count')) >= ORDERS;
  await until(isDone, { timeoutMs: 300_000, intervalMs: 50 });
  await askAll(workers, 'close');
  const tallies = await askAll(workers, 'tally');
  const times = tallies.flatMap(({ lateness }) => lateness).sort((a, b) => a - b);
  if (times.length !== ORDERS) {
    throw new Error(`${name} made ${times.length} calls for ${ORDERS} orders`);
  }
  return { drain: perSecond(times.at(-1)), firstCallMs: times[0] };
}

/**
 * An API process schedules, moves and cancels the orders from 64 callers, while the workers listen.
 * It then writes as many again, which fall due at one moment.
 *
 * `redisUs` is the CPU of the busiest primary for all of that, per order. It runs from after the
 * boots until the workers have closed, so their reads, polls and acknowledgements are in it.
 */
export const fleetTrial = (name, row) => async (servers) => {
  const options = { ...DURABLE, ...row.options };
  const workers = await startMany(row.workers, name, servers, options);
  const api = await Contender.start(name, servers, { ...options, workers: false });
  if (name === 'module') await allScanned(workers);
  await sleep(SETTLE_MS);
  const before = await cpuByPrimary(servers);

  const figures = {};
  for (const step of ['schedule', 'move', 'cancel']) {
    const plan = pendingPlan(ORDERS);
    if (step === 'move') plan.firstAt += HOUR_MS;
    figures[step] = perSecond(await api.ask(step, plan));
    await sleep(SETTLE_MS);
  }
  Object.assign(figures, await drain(name, workers, await writeBacklog(api)));

  const spent = (await cpuByPrimary(servers)).map((ms, index) => ms - before[index]);
  return { ...figures, redisUs: (1000 * Math.max(...spent)) / ORDERS };
};

/**
 * The orders are written with no worker running. One has its code loaded, and begins to boot just
 * before their deadline. Since a boot is no part of a drain, the time runs from its first call.
 */
export const bootTrial = (name) => async (servers) => {
  const api = await Contender.start(name, servers, { ...DURABLE, workers: false });
  const { firstAt } = await writeBacklog(api);
  await api.ask('close');
  await api.stop();
  const options = { ...DURABLE, bootAt: firstAt - BOOT_LEAD_MS };
  const { rate, bootMs } = await drainBacklog(name, servers, options, ORDERS);
  return { drain: rate, firstCallMs: bootMs - BOOT_LEAD_MS };
};
