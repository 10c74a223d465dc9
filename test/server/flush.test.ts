import { expect, it } from '@jest/globals';
import { startApp } from '../support/app.js';
import { until } from '../support/index.js';
import {
  asUser,
  durableOrders,
  expectDelivery,
  expectExpiry,
  orders,
  reasons,
  startServer,
  warnings,
} from './helpers.js';

it.each(['FLUSHDB', 'FLUSHALL', 'FLUSHALL ASYNC'])('reports %s as a gap', async (command) => {
  const server = await startServer();
  const handler = orders();
  const app = await startApp({ connection: server.url }, [handler]);
  await expectExpiry(server, handler);
  expect(app.gaps()).toEqual([]);

  await server.call(...command.split(' '));
  const flushedAt = Date.now();
  await until(() => app.gaps().length > 0);
  await expectExpiry(server, handler);

  expect(reasons(app)).toEqual(['flush']);
  expect(app.gaps()[0].from.getTime()).toBeLessThanOrEqual(flushedAt);
  expect(warnings(app)).toEqual(['A database was flushed, which sends no events']);
  expect(app.status().state).toBe('up');
});

it('still hears of a flush after a reconnect', async () => {
  const server = await startServer();
  const app = await startApp({ connection: server.url }, [orders()]);
  await server.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await until(() => app.gaps().length === 1);
  await server.call('FLUSHALL');
  await until(() => app.gaps().length === 2);
  expect(reasons(app)).toEqual(['disconnected', 'flush']);
});

it('registers durable groups again', async () => {
  const server = await startServer();
  const handler = durableOrders();
  const app = await startApp({ connection: server.url }, [handler]);
  await server.call('FLUSHALL');
  await until(() => reasons(app).includes('flush'));
  await expectDelivery(app, handler);
  expect(await app.groups.list()).toEqual(['close']);
});

it('goes on through a flush where tracking is refused', async () => {
  const server = await startServer();
  const handler = orders();
  const app = await startApp({ connection: await asUser(server, '~* &* +@all -client') }, [
    handler,
  ]);
  await server.call('FLUSHALL');
  await expectExpiry(server, handler);
  expect(app.status().state).toBe('up');
});
