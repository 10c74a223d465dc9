// What a server says of itself.

/** @typedef {import('./redis-server.js').RedisServer} RedisServer */

/**
 * The server's clock, in whole milliseconds.
 * @param {RedisServer} server
 */
export async function serverTime(server) {
  const [seconds, microseconds] = await server.call('TIME');
  return Number(seconds) * 1000 + Math.floor(Number(microseconds) / 1000);
}

/**
 * A field of `INFO`, as text.
 * @param {RedisServer} server
 */
export async function infoOf(server, field, section = 'default') {
  return new RegExp(`^${field}:(\\S+)`, 'm').exec(await server.call('INFO', section))?.[1];
}

/**
 * The sum of a number in `INFO`.
 * @param {RedisServer | RedisServer[]} servers
 */
export async function totalOf(servers, field) {
  const texts = await Promise.all([servers].flat().map((server) => infoOf(server, field)));
  return texts.reduce((sum, text) => sum + Number(text), 0);
}

/**
 * How often these commands have been run, inside scripts too.
 * @param {RedisServer | RedisServer[]} servers
 * @param {string[]} commands In lower case.
 */
export async function callsOf(servers, ...commands) {
  let calls = 0;
  for (const server of [servers].flat()) {
    for (const command of commands) {
      const stats = await infoOf(server, `cmdstat_${command}`, 'commandstats');
      calls += Number(/^calls=(\d+)/.exec(stats)?.[1] ?? 0);
    }
  }
  return calls;
}
