// Options that come from the environment are `undefined` where their variable is not set.
import { durableOrders, expectExpiry, orders } from '../server/helpers.js';
import { startApp } from '../support/app.js';
import { RedisServer } from '../support/index.js';
import { startTester } from '../testing/tester-app.js';
import { runApp } from './run-app.js';

const boot = (...args) => runApp('undialled-app.js', ...args);

describe('`connection` itself', () => {
  it('is dialled if it is set', async () => {
    const { url, host, port } = await RedisServer.start();
    expect(await boot('forRoot', url)).toEqual({ dials: `${host}:${port}` });
  });

  it.each(['forRoot', 'forRootAsync', 'startUnhealthy', 'url', 'host'])(
    'is refused before anything is dialled if it is undefined: %s',
    async (form) => {
      expect(await boot(form)).toEqual({
        code: 'INVALID_INPUT',
        message: expect.stringContaining('connection'),
      });
    },
  );

  it('means localhost if it is left out', async () => {
    expect(await boot('bare')).toEqual({ dials: 'localhost:6379' });
  });

  it('may be undefined under KeyspaceTester', async () => {
    const handler = durableOrders();
    const { keys, keyspace } = await startTester([handler], { connection: undefined });

    await keys.set('order:1', 'tea', { ttlMs: 1000 });
    await keyspace.advance(1001);

    expect(handler.keys()).toEqual(['order:1']);
  });
});

it.each([
  ['`cluster` beside `url`', ({ url }) => ({ url, cluster: undefined })],
  ['`cluster` beside `host`', ({ host, port }) => ({ host, port, cluster: undefined })],
  ['`url` beside `host`', ({ host, port }) => ({ url: undefined, host, port })],
  ['`host` beside `url`', ({ url }) => ({ url, host: undefined, port: undefined })],
])('an undefined %s is absent', async (_, connectionTo) => {
  const server = await RedisServer.start();
  const handler = orders();

  await startApp({ connection: connectionTo(server) }, [handler]);

  await expectExpiry(server, handler);
});
