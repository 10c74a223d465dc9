import { afterEach, expect, it, jest } from '@jest/globals';
import { compileApp } from '../support/app.js';
import { RedisCluster } from '../support/index.js';
import { NO_CONFIG, orders, startServer } from './helpers.js';

afterEach(() => void jest.useRealTimers());

it.each([
  ['a server', async () => (await startServer()).url],
  ['a server without CONFIG', async () => (await startServer('KEA', NO_CONFIG)).url],
  ['a Cluster', async () => (await RedisCluster.start()).client({ lazyConnect: true })],
])('boots and closes under fake timers on %s', async (_, start) => {
  const { app, status } = await compileApp({ connection: await start() }, [orders()]);
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });

  await app.init();
  expect(status().state).toBe('up');
  await app.close();
  expect(status().state).toBe('down');
});
