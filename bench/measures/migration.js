import { writePending } from '../../test/durable/format-1/ledgers.js';
import { RedisCluster, RedisServer, until } from '../../test/support/index.js';
import { Contender } from '../contender.js';
import { print } from '../figures.js';
import { deadlineOf, orderJson, pendingPlan } from '../orders.js';
import { infoField, longestCallMs, startSlowLog } from '../server.js';
import { scaled } from '../settings.js';

/** So many of the orders are overdue when the new release boots. */
const DUE = 1000;

/** A worker boots on a ledger of format 1. */
const migration = (where, Servers) => async () => {
  const count = scaled(1_000_000);
  const servers = await Servers.start();
  const client = servers.client();
  const plan = pendingPlan(count);
  await writePending(client, count + DUE, (id) => ({
    key: `order:${id}`,
    value: orderJson(id),
    deadline: id < count ? deadlineOf(plan, id) : Date.now(),
  }));
  const before = await infoField(servers, 'memory', 'used_memory');
  await startSlowLog(servers, 1000);

  const app = await Contender.start('module', servers, { mode: 'durable' });
  const bootedAt = performance.now();
  await app.received(DUE);
  const dueAt = performance.now();
  const isOver = async () => !(await client.hexists('keyspace:{groups}', 'migration'));
  await until(isOver, { timeoutMs: 600_000, intervalMs: 100 });
  const row = {
    seconds: (performance.now() - bootedAt) / 1000,
    'overdue handled, s': (dueAt - bootedAt) / 1000,
    'longest call ms': await longestCallMs(servers),
    'memory, × before': (await infoField(servers, 'memory', 'used_memory')) / before,
  };
  const { scheduled } = (await app.call('admin', 'stats')).result;
  if (scheduled !== count) throw new Error(`${scheduled} of ${count} entries were migrated`);
  print(`Migration of ${count.toLocaleString('en')} entries from format 1`, { [where]: row });
};

export const standaloneMigration = migration('standalone', RedisServer);
export const clusterMigration = migration('Cluster', RedisCluster);
