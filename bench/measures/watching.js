// What it costs Redis that a durable group watches the keys of other clients.
import { setTimeout as sleep } from 'node:timers/promises';
import { fillKeys, RedisServer, until } from '../../test/support/index.js';
import { startMany } from '../contender.js';
import { busyPercent, mapValues, medians, print, withRatio } from '../figures.js';
import { HOUR_MS } from '../orders.js';
import { infoField, longestCallMs, serverCpuMs, startSlowLog, WITH_AOF } from '../server.js';
import { scaled } from '../settings.js';

const DURABLE = { mode: 'durable' };
/** Reads that a write causes may come this much later, and belong to its cost. */
const AFTERMATH_MS = 1500;

/** A rewrite would shrink the file in mid-measure. */
const startWithAof = () =>
  RedisServer.start({ args: [...WITH_AOF.args, '--auto-aof-rewrite-percentage', '0'] });
const aofBytes = (server) => infoField(server, 'persistence', 'aof_current_size');

/** One trial for each number of instances. With 0 it shows what Redis spends by itself. */
const byInstances = (trial, counts) =>
  Object.fromEntries(counts.map((count) => [`instances: ${count}`, trial(count)]));

async function watch(server, instances, keys) {
  const contenders = await startMany(instances, 'module', server, DURABLE);
  if (instances === 0) return undefined;
  const isAdopted = async () =>
    (await contenders[0].call('admin', 'stats')).result.scheduled >= keys;
  await until(isAdopted, { timeoutMs: 120_000, intervalMs: 100 });
  await Promise.all(contenders.map((contender) => contender.scanned()));
  return contenders[0];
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

async function writeHash(server, key, fields, value) {
  const script = `for i = 1, ARGV[1] do redis.call('HSET', KEYS[1], 'field' .. i, ARGV[2]) end`;
  await server.call('EVAL', script, 1, key, fields, value);
  await server.call('PEXPIRE', key, HOUR_MS);
}

const BIG_VALUES = {
  'hashes of 40,000 fields': (server, key) => writeHash(server, key, 40_000, 'x'.repeat(10)),
  'hashes of 250 fields of 1 KB': (server, key) => writeHash(server, key, 250, 'x'.repeat(1000)),
  'hashes of 300 fields of 10 KB': (server, key) => writeHash(server, key, 300, 'x'.repeat(10_000)),
  'strings of 1 MiB': (server, key) => server.call('SET', key, '0'.padEnd(2 ** 20), 'PX', HOUR_MS),
};

const bigValues = (write) => async (server) => {
  const count = scaled(30);
  for (let n = 0; n < count; n++) await write(server, `order:${n}`);
  await startSlowLog(server, 100);
  const contender = await watch(server, 1, count);
  await sleep(AFTERMATH_MS);
  const atBoot = await longestCallMs(server);
  await startSlowLog(server, 100);
  for (let n = 0; n < count; n++) await server.call('PEXPIRE', `order:${n}`, 200);
  await contender.received(count);
  return { 'at boot': atBoot, 'at delivery': await longestCallMs(server) };
};

const busyHash = (instances) => async (server) => {
  const writes = 1500;
  await writeHash(server, 'order:0', 1000, 'x'.repeat(92));
  const contender = await watch(server, instances, 1);
  const before = await aofBytes(server);
  const percent = await busyPercent(
    () => serverCpuMs(server),
    () => sendSteadily(server, writes, 500, () => ['HINCRBY', 'order:0', 'visits', 1]),
  );
  await server.call('PEXPIRE', 'order:0', 200);
  await contender?.received(1);
  const visits = contender && (await contender.call('tally')).lastValue.visits;
  if (contender && visits !== String(writes)) throw new Error(`Got write ${visits} of ${writes}`);
  return { 'Redis busy %': percent, 'AOF MB': ((await aofBytes(server)) - before) / 1e6 };
};

/** Each session gets one `EXPIRE`, so that none is saved by being merged with the next. */
const slidingSessions = (instances, read) => async (server) => {
  const count = scaled(10_000);
  await fillKeys(server.admin, count, { prefix: 'order:', value: 'x'.repeat(2048) });
  await watch(server, instances, count);
  const before = await read(server);
  await sendSteadily(server, count, 2000, (n) => ['EXPIRE', `order:${n}`, 7200]);
  await sleep(AFTERMATH_MS);
  return ((await read(server)) - before) / count;
};

/** From the signal to the reader until another instance has recorded a key written just then. */
const takeOver = (signal) => async (server) => {
  const reader = await watch(server, 1, 0);
  const others = await startMany(2, 'module', server, DURABLE);
  await sleep(1000 + 250 * Math.random());
  const startedAt = performance.now();
  process.kill(reader.pid, signal);
  await server.call('SET', 'order:0', '{}', 'PX', HOUR_MS);
  const isRecorded = async () => (await others[0].call('admin', 'stats')).result.scheduled > 0;
  await until(isRecorded, { intervalMs: 10 });
  const ms = performance.now() - startedAt;
  if (signal === 'SIGSTOP') process.kill(reader.pid, 'SIGCONT');
  return { ms };
};

export async function takeOvers() {
  const trials = { 'kill -9': takeOver('SIGKILL'), SIGSTOP: takeOver('SIGSTOP') };
  print('From the loss of the instance that reads to a reading by another', await medians(trials));
}

export async function hashes() {
  const trials = mapValues(BIG_VALUES, bigValues);
  print("Redis's longest call in ms, with 30 large values to watch", await medians(trials));
  const rows = await medians(byInstances(busyHash, [0, 1]), { start: startWithAof });
  print('500 HINCRBY a second for 3 s, on a hash of 100 KB', rows);
}

export async function sessions() {
  const aofTrial = (count) => async (server) => ({
    bytes: await slidingSessions(count, aofBytes)(server),
  });
  const aof = await medians(byInstances(aofTrial, [0, 1]), { rounds: 1, start: startWithAof });
  print("AOF per another client's EXPIRE on a session of 2 KB", aof);

  const cpuTrial = (count) => async (server) => ({
    'Redis µs': 1000 * (await slidingSessions(count, serverCpuMs)(server)),
  });
  const cpu = await medians(byInstances(cpuTrial, [0, 1, 8]));
  print(
    "Redis's CPU per such EXPIRE, at 2,000 a second",
    withRatio(cpu, 'Redis µs', 'instances: 1'),
  );
}
