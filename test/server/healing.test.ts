import { expect, it } from '@jest/globals';
import { OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisServer, TcpProxy, until } from '../support/index.js';
import { itFrom } from '../support/versions.js';
import {
  asUser,
  durableOrders,
  expectDelivery,
  expectExpiry,
  flagsOf,
  orders,
  PATIENT,
  reasons,
  setFlags,
  sorted,
  startObserved,
  startServer,
} from './helpers.js';

/** Waits for the one gap, which must span the moment of the fault. */
async function expectGap(app, faultAt) {
  await until(() => app.gaps().length > 0, PATIENT);
  const [{ from, to }] = app.gaps();
  expect(reasons(app)).toEqual(['disconnected']);
  expect(from.getTime()).toBeGreaterThan(0);
  expect(from.getTime()).toBeLessThanOrEqual(faultAt);
  expect(to.getTime()).toBeGreaterThanOrEqual(faultAt);
}

it('reports the time before boot as a gap', async () => {
  const server = await startServer();
  const { allGaps } = await startApp({ connection: server.url }, [orders()]);
  await until(() => allGaps.length > 0);
  expect(allGaps).toEqual([{ reason: 'startup', from: new Date(0), to: expect.any(Date) }]);
});

it('survives a restart that loses the flags', async () => {
  const server = await startServer();
  const [plain, durable] = [orders(), durableOrders()];
  const app = await startApp({ connection: server.url }, [plain, durable]);

  await server.shutdown({ save: true });
  const faultAt = Date.now();
  await until(() => app.status().state === 'down');
  expect(app.status().nodes).toMatchObject([{ state: 'down' }]);
  await server.restart();

  await expectGap(app, faultAt);
  expect(await flagsOf(server)).toBe(sorted('KEg$hxe'));
  await expectExpiry(server, plain, durable);
  await expectDelivery(app, durable);
  await until(() => app.status().state === 'up');
});

it.each(['pubsub', 'normal'])('survives CLIENT KILL TYPE %s, again and again', async (type) => {
  const server = await startServer();
  const handler = orders();
  const app = await startObserved({ connection: server.url }, [handler]);

  const faultAt = Date.now();
  expect(await server.call('CLIENT', 'KILL', 'TYPE', type)).toBe(1);
  await expectGap(app, faultAt);
  await expectExpiry(server, handler);

  expect(await server.call('CLIENT', 'KILL', 'TYPE', type)).toBe(1);
  await until(() => app.gaps().length === 2);
  await expectExpiry(server, handler);
  expect(app.states).toEqual(['up', 'down', 'up', 'down', 'up']);
  expect(app.status().counters.gaps).toBe(3);
});

it('survives the output limit for subscribers', async () => {
  const server = await startServer();
  const handler = recorder(OnKeySet('big:*'));
  const app = await startObserved({ connection: server.url }, [handler]);
  await server.call('CONFIG', 'SET', 'client-output-buffer-limit', 'pubsub 65536 0 0');

  const faultAt = Date.now();
  const burst = "for i = 1, 1000 do redis.call('SET', 'big:' .. string.rep('x', 1000), i) end";
  await server.call('EVAL', burst, 0);
  await expectGap(app, faultAt);
  expect(server.log()).toContain('output buffer limits');

  await server.call('SET', 'big:after', 1);
  await until(() => handler.keys().includes('big:after'));
  expect(app.states).toEqual(['up', 'down', 'up']);
});

it('logs the start and the end of an outage, not each retry', async () => {
  const server = await startServer('KEA');
  const proxy = await TcpProxy.start(server);
  const app = await startObserved({ connection: proxy.url }, [orders()]);
  app.logs.length = 0;

  await server.kill();
  await until(() => proxy.acceptedCount >= 7);
  expect(app.status().state).toBe('down');
  await server.restart();
  await until(() => app.gaps().length > 0);

  expect(app.logs).toMatchObject([
    { level: 'warn', message: expect.stringMatching(`^Down: Redis at 127.0.0.1:${proxy.port}: `) },
    { level: 'log', message: 'Up again' },
  ]);
  expect(app.states).toEqual(['up', 'down', 'up']);
});

it('stays down while the server is back but sends nothing', async () => {
  const server = await startServer('Kx');
  const handler = orders();
  const app = await startObserved({ connection: server.url, configure: 'never' }, [handler]);

  const faultAt = Date.now();
  await server.restart({ args: [] });
  await until(() => app.status().problems.join().includes('lacks "Kx"'));
  expect(app.status()).toMatchObject({ state: 'down', nodes: [{ state: 'down', flags: '' }] });
  expect(app.gaps()).toEqual([]);
  expect(app.states.slice(1)).not.toContain('up');

  await setFlags(server, 'Kx');
  // A new connection is checked at once.
  await server.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await expectGap(app, faultAt);
  await expectExpiry(server, handler);
});

itFrom('6.2')('stays down while its channels are revoked', async () => {
  const server = await startServer('KEA');
  const handler = orders();
  const app = await startObserved({ connection: await asUser(server, '~* &* +@all') }, [handler]);

  await server.call('ACL', 'SETUSER', 'app', 'resetchannels');
  // Later versions close the connection by themselves.
  if (!server.atLeast('7.0')) await server.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await until(() => app.status().problems.join().includes('subscribing was refused'));
  expect(app.states.slice(1)).not.toContain('up');

  await server.call('ACL', 'SETUSER', 'app', 'allchannels');
  await server.call('CLIENT', 'KILL', 'USER', 'app');
  await until(() => app.gaps().length > 0);
  await expectExpiry(server, handler);
});

it('starts unhealthy without a server, and works once there is one', async () => {
  const server = await RedisServer.start();
  await server.kill();
  const [plain, durable] = [orders(), durableOrders()];
  const options = { connection: server.url, startUnhealthy: true, bootTimeoutMs: 50 };
  const app = await startApp(options, [plain, durable]);
  expect(app.status().state).toBe('down');
  expect(app.allGaps).toEqual([]);

  await server.restart();
  await until(() => app.status().state === 'up');
  await expectExpiry(server, plain, durable);
  expect(app.allGaps).toMatchObject([{ reason: 'startup' }]);
});

it('checks the server that the address leads to when only the subscriber reconnects', async () => {
  const [old, heir] = [await startServer(), await startServer()];
  const proxy = await TcpProxy.start(old);
  const handler = orders();
  const app = await startApp({ connection: proxy.url }, [handler]);

  proxy.redirect(heir);
  await old.call('CLIENT', 'KILL', 'TYPE', 'pubsub');

  await until(() => app.gaps().length > 0, PATIENT);
  expect(await flagsOf(heir)).toBe(sorted('KEg$hxe'));
  await expectExpiry(heir, handler);
});

it('fails no write when only the subscriber is cut', async () => {
  const server = await startServer();
  const app = await startApp({ connection: server.url }, [durableOrders()]);
  let count = 0;
  const writes = (async () => {
    while (app.gaps().length === 0)
      await app.keys.set(`order:${count++}`, '', { ttlMs: 3_600_000 });
  })();

  await server.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await writes;

  expect((await app.groups.stats('close')).scheduled).toBe(count);
});
