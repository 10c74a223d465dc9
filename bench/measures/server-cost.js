import { setTimeout as sleep } from 'node:timers/promises';
import { fillKeys, RedisCluster } from '../../test/support/index.js';
import { Contender, startMany } from '../contender.js';
import { busyPercent, medians, print, withRatio } from '../figures.js';
import { HOUR_MS } from '../orders.js';
import { infoField, serverCpuMs } from '../server.js';
import { scaled } from '../settings.js';

const WINDOW_MS = 10_000;

const flagsTrial = (prepare) => async (server) => {
  const [rounds, size] = [3000, 100];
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

/** One key at a time, so that nothing is batched. Commands within scripts count too. */
const refreshTrial = (name, options, instances) => async (server) => {
  const refreshes = 200;
  const [first] = await startMany(instances, name, server, options);
  const isPlain = options.mode === 'plain';
  if (isPlain) await server.call('SET', 'order:0', 'x', 'PX', HOUR_MS);
  else await first.call('schedule', { count: 1, firstAt: Date.now() + HOUR_MS });
  const before = await infoField(server, 'stats', 'total_commands_processed');
  for (let done = 0; done < refreshes; done++) {
    await (isPlain
      ? server.call('PEXPIRE', 'order:0', HOUR_MS)
      : first.call('move', { count: 1, ttlMs: HOUR_MS }));
    await sleep(5);
  }
  const commands = (await infoField(server, 'stats', 'total_commands_processed')) - before;
  return { commands: commands / refreshes };
};

export async function refresh() {
  const trials = {};
  for (const instances of [1, 6]) {
    trials[`plain, ${instances}`] = refreshTrial('module', { mode: 'plain' }, instances);
    trials[`durable, ${instances}`] = refreshTrial('module', { mode: 'durable' }, instances);
    trials[`BullMQ, ${instances}`] = refreshTrial('bullmq', {}, instances);
  }
  print('Commands per heartbeat refresh, by instances', await medians(trials, { rounds: 1 }));
}

const scanTrial = (instances, isRepeated) => async (server) => {
  await fillKeys(server.admin, 1_000_000);
  if (isRepeated) await server.call('CONFIG', 'SET', 'notify-keyspace-events', 'Ex');
  const contenders = await startMany(instances, 'module', server, { mode: 'plain' });
  const scanned = () => Promise.all(contenders.map((contender) => contender.scanned()));
  const startedAt = performance.now();
  if (isRepeated) await scanned();
  const during = isRepeated || instances > 1 ? () => sleep(WINDOW_MS) : scanned;
  const percent = await busyPercent(() => serverCpuMs(server), during);
  const seconds = (performance.now() - startedAt) / 1000;
  return { 'Redis busy %': percent, ...(during === scanned && { seconds }) };
};

export async function scan() {
  const trials = {
    'first, 1 instance': scanTrial(1, false),
    'first, 6 instances': scanTrial(6, false),
    'repeated, 1 instance': scanTrial(1, true),
  };
  print('Scanning 1,000,000 keys', await medians(trials));
}

const idleTrial = (mode, isCluster) => async (single) => {
  const target = isCluster ? await RedisCluster.start() : single;
  const contender = await Contender.start('module', target, { mode });
  const [app, ...servers] = await Promise.all(
    [
      () => contender.call('cpuMs'),
      ...(target.nodes ?? [single]).map((s) => () => serverCpuMs(s)),
    ].map((cpuMs) => busyPercent(cpuMs, () => sleep(scaled(60_000)))),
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
