import { cleanup, RedisCluster, RedisSentinelSet } from '../../test/support/index.js';
import { Contender } from '../contender.js';
import { print } from '../figures.js';
import { ROUNDS } from '../settings.js';

/** Each gives the servers, and a fault that resolves once they agree on the new primary. */
const CHANGES = {
  async 'Sentinel, manual failover'() {
    const set = await RedisSentinelSet.start({ downAfterMs: 30_000 });
    return [set, () => set.failover()];
  },
  async 'Sentinel, killed primary'() {
    const set = await RedisSentinelSet.start({ downAfterMs: 2000 });
    return [set, () => set.killPrimary()];
  },
  async 'Cluster, manual failover'() {
    const cluster = await RedisCluster.start({ replicas: 1 });
    return [cluster, async () => cluster.failover((await cluster.replicas())[0])];
  },
  async 'Cluster, killed primary'() {
    const cluster = await RedisCluster.start({ replicas: 1 });
    const [primary] = await cluster.primaries();
    return [cluster, () => primary.kill().then(() => cluster.settled())];
  },
  async 'Cluster, added primary'() {
    const cluster = await RedisCluster.start();
    return [cluster, async () => cluster.moveSlots([0], await cluster.addPrimary())];
  },
};

export async function failover() {
  const rows = {};
  for (const [name, prepare] of Object.entries(CHANGES)) {
    let slowest = 0;
    for (let run = 0; run < ROUNDS; run++) {
      const [servers, change] = await prepare();
      const contender = await Contender.start('module', servers, { mode: 'plain' });
      await change();
      const changedAt = performance.now();
      // The boot was the first gap.
      await contender.reaches(({ state, counters }) => state === 'up' && counters.gaps > 1);
      slowest = Math.max(slowest, performance.now() - changedAt);
      await cleanup();
    }
    rows[name] = { 'slowest ms': slowest };
  }
  print('From a new primary to its events being heard, and the gap reported', rows);
}
