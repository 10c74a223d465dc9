import { RedisCluster, RedisServer } from '../support/index.js';

/** Each starts its servers, and gives them with the module's options that reach them. */
export const SITES = {
  async 'a standalone server'() {
    const servers = await RedisServer.start();
    return { servers, module: { connection: servers.url } };
  },
  async 'a Cluster'() {
    const servers = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
    return { servers, module: { connection: { cluster: servers.seeds } } };
  },
};
