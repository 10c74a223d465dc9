import { RedisCluster, RedisServer, totalOf } from '../../test/support/index.js';
import { Contender } from '../contender.js';
import { medians, print, withRatio } from '../figures.js';
import { LARGE, pendingPlan, SMALL } from '../orders.js';
import { nodesOf } from '../server.js';
import { scaled } from '../settings.js';

const memoryTrial = (name, bytes) => async (servers) => {
  const count = scaled(20_000);
  const used = () => totalOf(nodesOf(servers), 'used_memory');
  const before = await used();
  const contender = await Contender.start(name, servers, { mode: 'durable', bytes });
  await contender.ask('schedule', pendingPlan(count));
  // The buffers of its connections are no cost of the orders.
  await contender.stop();
  return { bytes: ((await used()) - before) / count };
};

export async function memory() {
  for (const [where, Servers] of Object.entries({
    standalone: RedisServer,
    Cluster: RedisCluster,
  })) {
    for (const bytes of [SMALL, LARGE]) {
      const trials = { module: memoryTrial('module', bytes), BullMQ: memoryTrial('bullmq', bytes) };
      const rows = await medians(trials, { rounds: 1, start: () => Servers.start() });
      print(
        `Redis memory per order of ${bytes} bytes, ${where}`,
        withRatio(rows, 'bytes', 'BullMQ'),
      );
    }
  }
}
