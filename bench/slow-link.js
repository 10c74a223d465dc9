import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { Redis } from 'ioredis';
import { onCleanup } from '../test/support/index.js';
import { median } from './figures.js';

const PINGS = 21;

/** A proxy to the server that holds all bytes back for half the round trip, in each direction. */
export async function slowLink({ host, port }, roundTripMs) {
  const later = (action) => setTimeout(() => action(), roundTripMs / 2);
  const forward = (from, to) => {
    from.on('data', (chunk) => later(() => to.write(chunk)));
    from.on('close', () => later(() => to.end()));
    // An error closes the socket too.
    from.on('error', () => {});
  };
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ host, port, noDelay: true });
    forward(client, server);
    forward(server, client);
  });
  await once(proxy.listen(0, host), 'listening');
  onCleanup(() => void proxy.close());
  return { connection: { host, port: proxy.address().port } };
}

/** The round trip as measured: timers make it a little longer than was asked for. */
export async function pingMs({ connection }) {
  const redis = new Redis(connection);
  const times = [];
  while (times.length < PINGS) {
    const startedAt = performance.now();
    await redis.ping();
    times.push(performance.now() - startedAt);
  }
  redis.disconnect();
  return median(times);
}
