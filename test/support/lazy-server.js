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

/**
 * How often the server has run a command.
 * @param {RedisServer} server
 * @param {string} command In lower case.
 */
export async function callsOf(server, command) {
  const stats = await server.call('INFO', 'commandstats');
  return Number(new RegExp(`^cmdstat_${command}:calls=(\\d+)`, 'm').exec(stats)?.[1] ?? 0);
}

/**
 * The server's clock, in milliseconds.
 * @param {RedisServer} server
 */
export async function timeOf(server) {
  const [seconds, microseconds] = await server.call('TIME');
  return Number(seconds) * 1000 + Math.floor(Number(microseconds) / 1000);
}
