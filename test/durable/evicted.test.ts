import { until } from '../support/index.js';
import { durable, has, HOUR, HOUR_MS } from '../testing/handlers.js';
import { onRedis, useServers } from '../testing/worlds.js';

const site = useServers('standalone');
const EVICTED = 1;

async function startWithEvicted() {
  const orders = durable();
  const shop = await onRedis(site, [orders]);
  await shop.keys.set('order:1', 'evicted', HOUR);
  const [entry] = (await shop.groups.entries('orders')).items;
  await shop.evict('order:1');
  const record = () => site.client.hgetBuffer('keyspace:{all}/orders/records', 'order:1');
  await until(async () => (await record())[8] === EVICTED);
  return { ...shop, entry, events: orders.events };
}

test('an entry keeps its id when its key is evicted', async () => {
  const { groups, entry } = await startWithEvicted();

  expect((await groups.entries('orders')).items).toEqual([entry]);
});

test.each([
  ['another client', () => undefined],
  ['ExpiringKeys', (keys) => keys.set('order:1', 'third', HOUR)],
])('the next key of that name, from %s, does not swallow a passed deadline', async (_, write) => {
  const shop = await startWithEvicted();
  await shop.app.close();
  const { keys, groups } = await onRedis(site, []);
  await keys.expire('order:1', { ttlMs: 5 });
  await shop.pass(5);
  await site.client.set('order:1', 'second', 'PX', HOUR_MS);
  await write(keys);

  const orders = durable();
  await onRedis(site, [orders]);
  await orders.received(1);
  await until(() => has(groups, 'orders', { scheduled: 1 }));

  expect(orders.events).toMatchObject([{ value: 'evicted' }]);
});
