import { ExpiringKeys } from 'nestjs-keyspace-notifications';
import { type Shop, startShop } from './shop.js';

const HOUR = 3_600_000;

let shop: Shop;

beforeEach(async () => {
  shop = await startShop();
  shop.database.discounts.set('TEA', 10);
  await shop.get('/coupons/TEA');
  shop.database.discounts.delete('TEA');
});

afterEach(() => shop.close());

test('a coupon stays in the cache when another expires', async () => {
  await shop.keyspace.expire('coupon:CUP');
  expect(await shop.get('/coupons/TEA')).toMatchObject({ body: { percent: 10 } });
});

test('an expired coupon is forgotten', async () => {
  await shop.keyspace.expire('coupon:TEA');
  expect(await shop.get('/coupons/TEA')).toMatchObject({ code: 404 });
});

test('a reminder comes an hour before a coupon runs out', async () => {
  const reminders = () => shop.log.filter((line) => line.includes('Reminder: coupon CUP'));
  await shop.app.get(ExpiringKeys).set('coupon:CUP', '10', { ttlMs: 3 * HOUR });

  await shop.keyspace.advance(2 * HOUR - 1);
  expect(reminders()).toHaveLength(0);
  await shop.keyspace.advance(1);
  expect(reminders()).toHaveLength(1);
});

test('an evicted coupon is forgotten', async () => {
  await shop.keyspace.emit('evicted', 'coupon:TEA');
  expect(await shop.get('/coupons/TEA')).toMatchObject({ code: 404 });
});

test('a gap empties the cache', async () => {
  await shop.keyspace.gap('disconnected');
  expect(await shop.get('/coupons/TEA')).toMatchObject({ code: 404 });
});
