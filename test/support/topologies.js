import { RedisCluster } from './redis-cluster.js';
import { RedisSentinelSet } from './redis-sentinel-set.js';
import { RedisServer } from './redis-server.js';

/** So long that no primary is replaced by itself, however slow the machine is. */
const FAILOVER_MS = 60_000;

/**
 * Each starts its servers. `connection` is the module's option that reaches them, and `client` is
 * another app's.
 */
export const TOPOLOGIES = {
  async standalone() {
    const server = await RedisServer.start();
    return siteOf(server, server.url, [server]);
  },
  async Sentinel() {
    const set = await RedisSentinelSet.start({ downAfterMs: FAILOVER_MS });
    return siteOf(set, set.connection, [await set.primary()]);
  },
  async Cluster() {
    const cluster = await RedisCluster.start({ nodeTimeoutMs: FAILOVER_MS });
    return siteOf(cluster, { cluster: cluster.seeds }, await cluster.primaries());
  },
};

function siteOf(servers, connection, primaries) {
  return { servers, connection, primaries, client: servers.client() };
}
