import { Redis } from 'ioredis';
import { KeyspaceNotificationsModule } from '../../lib/index.js';
import { evictAll, PATIENTLY } from '../durable/shop.js';
import { startApp } from '../support/app.js';
import { callsOf, RedisServer, toArgs, until } from '../support/index.js';
import { importRecipe } from './example.js';

test('a price is kept in the process until its key changes, or Redis is flushed', async () => {
  const { Prices } = await importRecipe('Prices');
  const redis = await RedisServer.start();
  await redis.call('SET', 'price:tea', 3);
  const providers = [Prices, { provide: Redis, useValue: redis.client() }];
  const { app, allGaps } = await startApp({ connection: redis.url }, providers);
  const prices = app.get(Prices);
  await until(() => allGaps.length > 0);

  expect(await prices.get('tea')).toBe('3');
  const reads = await callsOf(redis, 'get');
  expect(await prices.get('tea')).toBe('3');
  expect(await callsOf(redis, 'get')).toBe(reads);

  await redis.call('INCR', 'price:tea');
  await until(async () => (await prices.get('tea')) === '4');
  await redis.call('FLUSHALL');
  await until(async () => (await prices.get('tea')) === null);
});

test('a page that is evicted twice in a row is refilled twice, with a pause between', async () => {
  const { WarmPages, Pages } = await importRecipe('WarmPages');
  const redis = await RedisServer.start();
  const cache = await RedisServer.start({ args: toArgs({ 'maxmemory-policy': 'allkeys-lru' }) });
  const renderedAt = [];
  async function render() {
    renderedAt.push(performance.now());
    // `evictAll` must have seen the key gone before it comes back.
    await eviction;
    return 'html';
  }
  await startApp(
    { connection: redis.url },
    [
      WarmPages,
      { provide: Redis, useValue: cache.client() },
      { provide: Pages, useValue: { render } },
    ],
    { imports: [KeyspaceNotificationsModule.forRoot({ name: 'cache', connection: cache.url })] },
  );
  for (const key of ['page:home', 'page:other']) await cache.call('SET', key, 'html', 'EX', 3600);

  let eviction;
  for (const time of ['first', 'second']) {
    await (eviction = evictAll(cache));
    await until(() => cache.call('GET', 'page:home'), {
      ...PATIENTLY,
      message: `a ${time} refill`,
    });
  }

  expect(renderedAt).toHaveLength(2);
  expect(renderedAt[1] - renderedAt[0]).toBeGreaterThan(1000);
});
