// What it costs to find the keys that were written before boot.
import { setTimeout as sleep } from 'node:timers/promises';
import { fillKeys, until } from '../../test/support/index.js';
import { allScanned, askAll, Contender, startMany, sumOf } from '../contender.js';
import { busyPercent, medians, percentile, print } from '../figures.js';
import { serverCpuMs, writeOrders } from '../server.js';
import { scaled } from '../settings.js';

const OTHER_KEYS = scaled(1_000_000);
const ORDERS = 500;
const WINDOW_MS = 10_000;

const firstScan = (mode, instances) => async (server) => {
  await fillKeys(server.admin, OTHER_KEYS);
  const contenders = await startMany(instances, 'loaded', server);
  const plan = { count: ORDERS, firstAt: Date.now() + 500, spreadMs: WINDOW_MS };
  await writeOrders(server, plan);
  await askAll(contenders, 'reset', { plan });
  await askAll(contenders, 'start', 'module', { connection: server.connection, mode });
  const startedAt = performance.now();
  const percent = await busyPercent(
    () => serverCpuMs(server),
    () => allScanned(contenders),
  );
  const seconds = (performance.now() - startedAt) / 1000;

  const calls = mode === 'plain' ? instances * ORDERS : ORDERS;
  const isDone = async () => (await sumOf(contenders, 'count')) >= calls;
  await until(isDone, { timeoutMs: 15_000 }).catch(() => undefined);
  const lateness = (await askAll(contenders, 'tally')).flatMap((tally) => tally.lateness);
  return {
    'scan s': seconds,
    'Redis busy %': percent,
    'arrived %': (100 * lateness.length) / calls,
    'p50 ms': percentile(lateness, 0.5),
    'p99 ms': percentile(lateness, 0.99),
  };
};

async function repeatingScan(server) {
  await fillKeys(server.admin, OTHER_KEYS);
  await server.call('CONFIG', 'SET', 'notify-keyspace-events', 'Ex');
  await (await Contender.start('module', server, { mode: 'plain' })).scanned();
  const percent = await busyPercent(
    () => serverCpuMs(server),
    () => sleep(WINDOW_MS),
  );
  return { 'Redis busy %': percent };
}

export async function scan() {
  const beside = `beside ${OTHER_KEYS.toLocaleString('en')} other keys`;
  const rows = await medians({
    'plain, 1 instance': firstScan('plain', 1),
    'plain, 8 instances': firstScan('plain', 8),
    'durable, 1 instance': firstScan('durable', 1),
    'durable, 8 instances': firstScan('durable', 8),
  });
  print(`The first scan ${beside}, while ${ORDERS} older orders fall due in 10 s`, rows);
  const repeating = await medians({ 'plain, 1 instance': repeatingScan });
  print(`The repeating scan ${beside}, where the flags announce no deadlines`, repeating);
}
