import { RedisCluster, RedisSentinelSet, RedisServer } from '../support/index.js';

/** Each starts servers, and gives an instance's options, a client and the primaries. */
export const SITES = {
  standalone: async () => {
    const server = await RedisServer.start();
    return { where: { connection: server.url }, client: server.client(), primaries: [server] };
  },
  Sentinel: async () => {
    const set = await RedisSentinelSet.start({ downAfterMs: 30_000 });
    const primaries = [await set.primary()];
    return { where: { connection: set.connection }, client: set.client(), primaries };
  },
  Cluster: async () => {
    const cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
    const primaries = await cluster.primaries();
    return { where: { seeds: cluster.seeds }, client: cluster.client(), primaries };
  },
};
