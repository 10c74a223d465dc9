import { startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import {
  bringForward,
  drained,
  fail,
  handler,
  heardAll,
  holds,
  LATER,
  NOW,
  orders,
  place,
  SOON,
} from './shop.js';

it('leaves nothing of a key in Redis a minute later, whatever its way was', async () => {
  const server = await RedisServer.start();
  const body = ({ key, attempt }) =>
    (key.endsWith('0') && attempt === 1) || key === 'order:poison' ? fail() : undefined;
  const handlers = [
    handler({ body, attempts: 2, backoffMs: 0 }),
    handler({ group: 'blind', watch: false, value: false }),
  ];
  const shop = await startApp({ connection: server.url }, handlers);
  await place(shop, orders(1500), SOON);
  await place(shop, ['order:paid', 'order:deleted', 'order:replaced', 'order:poison'], LATER);
  await server.call('HSET', 'order:foreign', 'item', 'tea');
  await server.call('EXPIRE', 'order:foreign', 3600);
  await heardAll(server);
  await shop.keys.cancel('order:paid');
  await server.call('DEL', 'order:deleted');
  await heardAll(server);
  await shop.keys.cancel('order:deleted');
  await shop.keys.set('order:replaced', 'a value of another length', NOW);
  await bringForward(shop, ['order:poison', 'order:foreign']);
  await holds(shop, { dead: 1 });
  await shop.groups.discard('orders');
  await drained(shop, 'blind');
  await heardAll(server);

  const left = ['keyspace:{all}/blind/fired', 'keyspace:{all}/orders/fired'];
  expect(new Set(await server.call('KEYS', 'keyspace:{all}*'))).toEqual(new Set(left));
  for (const tombstones of left) {
    const keys = await server.call('ZRANGE', tombstones, 0, -1);
    await Promise.all(keys.map((key) => server.call('ZINCRBY', tombstones, -46_000, key)));
  }

  await until(async () => (await server.call('DBSIZE')) === 1);
  expect(await server.call('KEYS', '*')).toEqual(['keyspace:{groups}']);
});
