import { caughtUp, RedisCluster, RedisServer } from '../../test/support/index.js';
import { Contender } from '../contender.js';
import { medians, print, withRatio } from '../figures.js';
import { LARGE, pendingPlan, SMALL } from '../orders.js';
import { infoField } from '../server.js';
import { scaled } from '../settings.js';
import { pingMs, slowLink } from '../slow-link.js';

const DURABLE = { mode: 'durable' };

const memoryTrial = (name, bytes) => async (servers) => {
  const count = scaled(20_000);
  const used = () => infoField(servers, 'memory', 'used_memory');
  const before = await used();
  const contender = await Contender.start(name, servers, { ...DURABLE, bytes });
  await contender.call('schedule', pendingPlan(count));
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

const behind = async (server, roundTripMs) =>
  roundTripMs ? slowLink(server, roundTripMs) : server;

/** `appMs` and `replicaMs` are the round trips to the primary. With no `replicaMs` it has no replica. */
const oneCallerTrial =
  ({ appMs = 0, replicaMs, ...options }) =>
  async (server) => {
    const count = scaled(appMs || replicaMs ? 1000 : 5000);
    if (replicaMs !== undefined) {
      const { host, port } = (await behind(server, replicaMs)).connection;
      const replica = await RedisServer.start({ args: ['--replicaof', host, String(port)] });
      await caughtUp(replica, { port, call: (command) => server.call(command) });
    }
    const link = await behind(server, appMs);
    const contender = await Contender.start('module', link, { ...DURABLE, ...options });
    const ms = await contender.call('schedule', { ...pendingPlan(count), callers: 1 });
    return { 'set() ms': ms / count, 'PING ms': await pingMs(link) };
  };

export async function oneCaller() {
  const rows = await medians({
    'no replica': oneCallerTrial({}),
    'no replica, app 2 ms away': oneCallerTrial({ appMs: 2 }),
    'a replica, not waited for': oneCallerTrial({ replicaMs: 0, waitForReplicas: false }),
    'a replica': oneCallerTrial({ replicaMs: 0 }),
    'a replica, app 2 ms away': oneCallerTrial({ appMs: 2, replicaMs: 0 }),
    'a replica 2 ms away': oneCallerTrial({ replicaMs: 2 }),
  });
  print("Mean time of one caller's set()", rows);
}
