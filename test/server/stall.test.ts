import { expect, it } from '@jest/globals';
import { TcpProxy, until } from '../support/index.js';
import { names, sorted } from '../topology/shop.js';
import {
  asUser,
  durableOrders,
  expectExpiry,
  orders,
  PATIENT,
  reasons,
  startObserved,
  startServer,
} from './helpers.js';

async function sitOutStall() {
  const server = await startServer();
  const [plain, durable] = [orders(), durableOrders()];
  const app = await startObserved({ connection: server.url }, [plain, durable]);
  const sharers = [1, 2].map(() => orders({ shared: { group: 'one' } }));
  for (const sharer of sharers) await startObserved({ connection: server.url }, [sharer]);
  const client = server.client();
  const [unpaid, paid] = [names('order:unpaid-', 1000), names('order:paid-', 200)];
  await Promise.all([...unpaid, ...paid].map((key) => client.set(key, 1, 'PX', 8000)));
  await until(async () => (await app.groups.stats('close')).scheduled === 1200);

  // In one write, so that the events of the payments are still in the server when it stalls.
  await client
    .pipeline([
      ['del', ...paid],
      ['debug', 'sleep', 9],
    ])
    .exec();

  await Promise.all([plain.received(1000, PATIENT), durable.received(1000, PATIENT)]);
  await until(async () => Object.values(await app.groups.stats('close')).every((n) => !n), PATIENT);
  expect(sorted(plain.keys())).toEqual(sorted(unpaid));
  expect(sorted(durable.keys())).toEqual(sorted(unpaid));
  const shared = () => sharers.flatMap((sharer) => sharer.keys());
  await until(() => shared().length >= 1000, PATIENT);
  expect(sorted(shared())).toEqual(sorted(unpaid));
  expect(app.gaps()).toEqual([]);
  await until(() => app.status().state === 'up');
  expect(app.states).toContain('down');
}

async function loseLink(newLinks) {
  const server = await startServer();
  const proxy = await TcpProxy.start(server);
  const handler = orders();
  const app = await startObserved({ connection: proxy.url }, [handler]);

  const faultAt = Date.now();
  const { acceptedCount, linkCount } = proxy;
  proxy.freeze({ newLinks });
  await until(() => app.status().state === 'down', PATIENT);
  expect(app.status().problems).toEqual([expect.stringContaining('no reply for 6 s')]);
  // Each socket finds its own silence, and then dials. One that found it during the thaw would
  // bring the state down a second time.
  await until(() => proxy.acceptedCount >= acceptedCount + linkCount, PATIENT);
  if (newLinks) proxy.thaw();
  await until(() => app.status().state === 'up', PATIENT);

  await expectExpiry(server, handler);
  expect(app.states).toEqual(['up', 'down', 'up']);
  expect(reasons(app)).toEqual(newLinks ? [] : ['disconnected']);
  for (const { from } of app.gaps()) expect(from.getTime()).toBeLessThanOrEqual(faultAt);
}

// The cases run side by side, since each takes some ten seconds of waiting.
it('sits out a stall or a frozen network, replaces a dead link, and keeps an idle one', async () => {
  const server = await startServer();
  const handler = orders();
  // Its heartbeats are refused, which shows as well as a reply that the link is alive.
  const idle = await startObserved({ connection: await asUser(server, '~* &* +@all -ping') }, [
    handler,
  ]);

  await Promise.all([sitOutStall(), loseLink(true), loseLink(false)]);

  await expectExpiry(server, handler);
  expect(idle.states).toEqual(['up']);
});
