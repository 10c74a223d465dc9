import { afterEach, expect, it, jest } from '@jest/globals';
import { compileApp } from '../support/app.js';
import { RedisCluster } from '../support/index.js';
import { durableOrders, NO_CONFIG, orders, startServer } from './helpers.js';

afterEach(() => void jest.useRealTimers());

it.each([
  ['a server', async () => (await startServer()).url],
  ['a server without CONFIG', async () => (await startServer('KEA', NO_CONFIG)).url],
  ['a Cluster', async () => (await RedisCluster.start()).client({ lazyConnect: true })],
])('boots and closes under fake timers on %s', async (_, start) => {
  const handlers = [orders(), durableOrders()];
  const { app, status, keys } = await compileApp({ connection: await start() }, handlers);
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });

  await app.init();
  expect(status().state).toBe('up');
  await keys.set('order:1', 'tea', { ttlMs: 3_600_000 });
  expect(await keys.get('order:1')).toMatchObject({ value: 'tea' });
  expect(await keys.cancel('order:1')).toBe(true);
  await app.close();
  expect(status().state).toBe('down');
});
