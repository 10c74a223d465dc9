import { RedisServer } from './redis-server.js';

/**
 * A server that never looks for overdue keys, so that only a read can expire one.
 * @param {import('./redis-server.js').ServerOptions} [options]
 */
export async function startLazyServer(options) {
  const server = await RedisServer.start(options);
  await server.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
  return server;
}
