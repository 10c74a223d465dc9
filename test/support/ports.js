import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

export const HOST = '127.0.0.1';

// All three ranges avoid Redis's default ports and lie below the ephemeral ones, where an outgoing
// connection could take the port of a server that is about to restart.
const FIRST_PORT = 12_000;
const PORT_COUNT = 4_000;
const CLUSTER_BUS_OFFSET = 10_000;
const LOCK_OFFSET = 16_000;

/**
 * Reserves a free loopback port and its cluster bus port. A listener on a third port is the lock:
 * it keeps parallel test runs away while the server is down, and dies with this process.
 * @returns {Promise<{ port: number, release: () => void }>}
 */
export async function reservePort() {
  for (let attempt = 0; attempt < 100; attempt++) {
    const port = FIRST_PORT + randomInt(PORT_COUNT);
    const lock = await tryListen(port + LOCK_OFFSET);
    if (!lock) continue;
    if ((await isFree(port)) && (await isFree(port + CLUSTER_BUS_OFFSET))) {
      lock.unref();
      return { port, release: () => void lock.close() };
    }
    lock.close();
  }
  throw new Error(`Found no free port from ${FIRST_PORT} to ${FIRST_PORT + PORT_COUNT - 1}.`);
}

async function isFree(port) {
  const listener = await tryListen(port);
  if (listener) await once(listener.close(), 'close');
  return listener !== undefined;
}

async function tryListen(port) {
  const listener = createServer((socket) => socket.destroy()).listen(port, HOST);
  try {
    await once(listener, 'listening');
    return listener;
  } catch (error) {
    if (error.code !== 'EADDRINUSE') throw error;
    return undefined;
  }
}
