import { drained, expired, holds } from '../durable/shop.js';
import { startApp } from '../support/app.js';
import { inTime, RedisServer } from '../support/index.js';
import { importRecipe } from './example.js';

const GROUP = 'coupon-lapsed';

async function start(redis) {
  const { Coupons, Mailer } = await importRecipe('Coupons');
  const mails = [];
  const mailer = { send: async (to, text) => mails.push({ to, text }) };
  const providers = [Coupons, { provide: Mailer, useValue: mailer }];
  return { ...(await startApp({ connection: redis.url }, providers)), mails };
}

async function issue(redis, key, ttlMs) {
  await redis.call('HSET', key, 'owner', 7);
  await redis.call('PEXPIRE', key, ttlMs);
}

test('the owner is told of a coupon that runs out, and not of one that was used', async () => {
  const redis = await RedisServer.start();
  const app = await start(redis);
  for (const key of ['coupon:SPRING', 'coupon:USED']) await issue(redis, key, 3_600_000);
  await holds(app, { scheduled: 2 }, GROUP);

  await redis.call('DEL', 'coupon:USED');
  await redis.call('PEXPIRE', 'coupon:SPRING', 50);
  await drained(app, GROUP);

  expect(app.mails).toEqual([{ to: '7', text: expect.stringContaining('SPRING') }]);
});

test('nobody is told of a coupon that was used while the app was down', async () => {
  const redis = await inTime(1000, async (ttlMs) => {
    const server = await RedisServer.start();
    const first = await start(server);
    await issue(server, 'coupon:USED', 3_600_000);
    await holds(first, { scheduled: 1 }, GROUP);
    await first.keys.expire('coupon:USED', { ttlMs });
    await first.app.close();
    await server.call('SET', 'clock', '', 'PX', ttlMs);
    return (await server.call('DEL', 'coupon:USED')) === 1 && server;
  });
  await expired(redis, ['clock']);

  const app = await start(redis);
  await drained(app, GROUP);

  expect(app.status().counters.deliveries).toBe(1);
  expect(app.mails).toEqual([]);
});
