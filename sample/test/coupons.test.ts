import { type Shop, startShop } from './shop.js';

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

test('an evicted coupon is forgotten', async () => {
  await shop.keyspace.emit('evicted', 'coupon:TEA');
  expect(await shop.get('/coupons/TEA')).toMatchObject({ code: 404 });
});

test('a gap empties the cache', async () => {
  await shop.keyspace.gap('disconnected');
  expect(await shop.get('/coupons/TEA')).toMatchObject({ code: 404 });
});
