import { RedisServer, until } from '../support/index.js';
import {
  drained,
  expectOnceEach,
  gate,
  holds,
  LATER,
  NOW,
  ORDERS,
  place,
  startProducer,
  startShop,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

it('finishes running calls, claims no more, and leaves the rest unspent', async () => {
  const { open, body } = gate();
  const leaving = await startShop(server, { body });
  await place(leaving, ORDERS.slice(1), NOW);
  await leaving.received(16);

  const closed = leaving.app.close();
  await until(() => leaving.status().state === 'down');
  await place(leaving, ORDERS.slice(0, 1), NOW);
  open();
  await closed;

  const next = await startShop(server);
  await drained(next);
  expect(leaving.events).toHaveLength(16);
  expectOnceEach([...leaving.events, ...next.events], ORDERS);
  expect(next.events.filter(({ attempt }) => attempt !== 1)).toEqual([]);
  await expect(place(leaving, ['order:1'], LATER)).rejects.toMatchObject({ code: 'UNAVAILABLE' });
});

it('aborts a call that outlasts the wait, and another instance redoes it', async () => {
  const leaving = await startShop(server, { body: gate().body, leaseMs: 1000 });
  const producer = await startProducer(server);
  await place(producer, ['order:1'], NOW);
  await holds(producer, { running: 1 });

  await leaving.app.close();

  const { id, signal } = leaving.events[0];
  expect(signal.aborted).toBe(true);
  const next = await startShop(server);
  await drained(next);
  expect(next.events).toMatchObject([{ id, value: 'content of order:1' }]);
});

it("honours another client's deletions from just before it", async () => {
  const leaving = await startShop(server);
  await place(leaving, ORDERS, LATER);

  await server.call('DEL', ...ORDERS);
  await leaving.app.close();

  const { groups } = await startProducer(server);
  expect(await groups.stats('orders')).toMatchObject({ scheduled: 0 });
});
