import { setTimeout as sleep } from 'node:timers/promises';
import { fillKeys, RedisCluster, until } from '../../test/support/index.js';
import { allScanned, Contender, startMany } from '../contender.js';
import { busyPercent, medians, print, withRatio } from '../figures.js';
import { orderJson } from '../orders.js';
import { nodesOf, serverCpuMs } from '../server.js';
import { scaled } from '../settings.js';

/** Reads that a write causes may come this much later, and belong to its cost. */
const AFTERMATH_MS = 1500;

const flagsTrial = (prepare) => async (server) => {
  const [rounds, size] = [scaled(3000), 100];
  await prepare(server);
  const commands = Array.from({ length: size }, (_, n) => ['set', `session:${n}`, 'x', 'ex', 3600]);
  const before = await serverCpuMs(server);
  for (let round = 0; round < rounds; round++) await server.admin.pipeline(commands).exec();
  return { 'Redis µs': (1000 * ((await serverCpuMs(server)) - before)) / (rounds * size) };
};

export async function flags() {
  const withModule = (options) =>
    flagsTrial((server) => Contender.start('module', server, options));
  const rows = await medians({
    off: flagsTrial(() => undefined),
    'default flags': flagsTrial((s) =>
      s.call('CONFIG', 'SET', 'notify-keyspace-events', 'KEg$hxe'),
    ),
    'module, 1 handler': withModule({ mode: 'plain' }),
    'module, 100 handlers': withModule({ mode: 'set', handlers: 100 }),
  });
  print('Server CPU per unrelated SET EX, pipelined', withRatio(rows, 'Redis µs', 'off'));
}

/** Sends `count` commands at a steady rate, each on its own, as separate requests would. */
async function sendSteadily(server, count, perSecond, commandOf) {
  const startedAt = performance.now();
  for (let sent = 0; sent < count; sent++) {
    const aheadMs = startedAt + (1000 * sent) / perSecond - performance.now();
    if (aheadMs >= 1) await sleep(aheadMs);
    await server.call(...commandOf(sent));
  }
}

/** Each session gets one `EXPIRE`, so that none is saved by being merged with the next. */
const sessionsTrial = (instances) => async (server) => {
  const count = scaled(10_000);
  await fillKeys(server.admin, count, { prefix: 'order:', value: orderJson(0, 2048) });
  const contenders = await startMany(instances, 'module', server, { mode: 'durable' });
  const isAdopted = async () => (await contenders[0].ask('stats')).scheduled >= count;
  if (instances > 0) await until(isAdopted, { timeoutMs: 120_000, intervalMs: 100 });
  await allScanned(contenders);
  const before = await serverCpuMs(server);
  await sendSteadily(server, count, 2000, (n) => ['EXPIRE', `order:${n}`, 7200]);
  await sleep(AFTERMATH_MS);
  return { 'Redis µs': (1000 * ((await serverCpuMs(server)) - before)) / count };
};

export async function instances() {
  const rows = await medians({
    'no group': sessionsTrial(0),
    '1 instance': sessionsTrial(1),
    '8 instances': sessionsTrial(8),
  });
  const title =
    "Server CPU per another client's EXPIRE on a watched key of 2 KB, at 2,000 a second";
  print(title, withRatio(rows, 'Redis µs', '1 instance'));
}

const idleTrial = (mode, isCluster) => async (single) => {
  const target = isCluster ? await RedisCluster.start() : single;
  const contender = await Contender.start('module', target, { mode });
  const [app, ...servers] = await Promise.all(
    [() => contender.ask('cpuMs'), ...nodesOf(target).map((s) => () => serverCpuMs(s))].map(
      (cpuMs) => busyPercent(cpuMs, () => sleep(scaled(60_000))),
    ),
  );
  return { 'app %': app, 'busiest Redis %': Math.max(...servers) };
};

export async function idle() {
  const trials = {
    plain: idleTrial('plain', false),
    durable: idleTrial('durable', false),
    'durable, Cluster of 3': idleTrial('durable', true),
  };
  print(
    'Idle load in the first minute after boot, as a share of one core',
    await medians(trials, { rounds: 1 }),
  );
}
