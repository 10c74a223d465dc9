import { until } from './until.js';

/** @typedef {import('./redis-server.js').RedisServer} RedisServer */

/** @param {RedisServer} server */
export async function isPrimary(server) {
  const [role] = await server.call('ROLE');
  return role === 'master';
}

/**
 * Waits until a replica holds everything that its primary has been sent so far.
 * @param {RedisServer} replica
 * @param {RedisServer} primary
 */
export async function caughtUp(replica, primary) {
  const [, written] = await primary.call('ROLE');
  await until(
    async () => {
      const [role, , port, state, offset] = await replica.call('ROLE');
      return (
        role === 'slave' && port === primary.port && state === 'connected' && offset >= written
      );
    },
    { timeoutMs: 30_000, message: `${replica.port} to catch up with ${primary.port}` },
  );
}
