import { ExpiringKeys } from 'nestjs-keyspace-notifications';
import { type Shop, startShop } from './shop.js';

const MINUTE = 60_000;

let shop: Shop;
let id: string;

const order = async () => (await shop.get(`/orders/${id}`)).body;

beforeEach(async () => {
  shop = await startShop();
  id = (await shop.post('/orders', { items: ['tea', 'cup'] }, { 'x-correlation-id': 'first' })).body
    .id as string;
});

afterEach(() => shop.close());

test('an unpaid order closes after half an hour, and releases its items', async () => {
  await shop.keyspace.advance(30 * MINUTE - 1);
  expect(await order()).toMatchObject({ status: 'unpaid' });

  await shop.keyspace.advance(1);
  expect(await order()).toMatchObject({ status: 'closed', released: ['tea', 'cup'] });
});

test('a paid order loses its deadline', async () => {
  expect(await shop.post(`/orders/${id}/pay`)).toMatchObject({ code: 200 });

  expect(shop.keyspace.get(`deadline:order:${id}`)).toBeUndefined();
  expect(await order()).toMatchObject({ status: 'paid' });
});

test('an order can be paid though its deadline cannot be cancelled', async () => {
  shop.app.get(ExpiringKeys).cancel = () => Promise.reject(new Error('Redis is down'));

  expect(await shop.post(`/orders/${id}/pay`)).toMatchObject({ code: 200 });
  await shop.keyspace.advance(30 * MINUTE);
  expect(await order()).toMatchObject({ status: 'paid' });
});

test('a deadline that comes before its order is stored waits for it', async () => {
  const value = '{"items":["tea"],"correlationId":"slow"}';
  await shop.keyspace.expire('deadline:order:slow', { value });
  expect(shop.log).not.toContain('[slow] Closed order slow');

  await shop.database.addOrder('slow', ['tea']);
  await shop.keyspace.advance(1000);
  expect((await shop.get('/orders/slow')).body).toMatchObject({ status: 'closed' });
});

test('an extended order closes at its new deadline', async () => {
  await shop.post(`/orders/${id}/extend`, { payWithinMs: 60 * MINUTE });

  await shop.keyspace.advance(59 * MINUTE);
  expect(await order()).toMatchObject({ status: 'unpaid' });
  await shop.keyspace.advance(MINUTE);
  expect(await order()).toMatchObject({ status: 'closed' });
});

test('a closed order can be neither paid nor extended', async () => {
  await shop.keyspace.expire(`deadline:order:${id}`);

  expect(await shop.post(`/orders/${id}/pay`)).toMatchObject({ code: 409 });
  expect(await shop.post(`/orders/${id}/extend`)).toMatchObject({ code: 409 });
});

test('an expiry that comes after the payment changes nothing', async () => {
  await shop.post(`/orders/${id}/pay`);

  await shop.keyspace.expire(`deadline:order:${id}`, {
    value: '{"items":[],"correlationId":"first"}',
  });
  expect(shop.keyspace.errors).toEqual([]);
  expect(await order()).toMatchObject({ status: 'paid' });
});

test('closing is tried again when the database was down', async () => {
  shop.database.isDown = true;
  await shop.keyspace.expire(`deadline:order:${id}`);
  expect(shop.keyspace.errors).toMatchObject([{ handler: 'OrdersService.close' }]);

  shop.database.isDown = false;
  await shop.keyspace.advance(2 * MINUTE);
  expect(await order()).toMatchObject({ status: 'closed' });
});

test('an unpaid order shows the time that is left', async () => {
  const { payBy, remainingMs } = await order();
  expect(payBy).toBe(shop.keyspace.get(`deadline:order:${id}`)?.expiresAt.toISOString());
  expect(Math.round(Number(remainingMs) / MINUTE)).toBe(30);
});

test('each order is closed under the correlation id of the request that placed it', async () => {
  const { body } = await shop.post('/orders', { items: [] }, { 'x-correlation-id': 'second' });

  await shop.keyspace.advance(30 * MINUTE);
  expect(shop.log).toContain(`[first] Closed order ${id}`);
  expect(shop.log).toContain(`[second] Closed order ${body.id as string}`);
});

test('support sees why an order is not closed', async () => {
  shop.database.isDown = true;
  await shop.keyspace.expire(`deadline:order:${id}`);
  expect(shop.log).toContain('[first] OrdersService.close did not succeed');

  const items = [
    { key: `deadline:order:${id}`, state: 'retrying', attempts: 1, error: 'The database is down' },
  ];
  expect((await shop.get(`/support/orders/${id}`)).body).toMatchObject({ items });
  expect((await shop.get('/support/orders?state=retrying')).body).toMatchObject({ items });
  expect((await shop.get('/support/orders?state=dead')).body).toEqual({ items: [] });
});

test('a malformed order becomes a dead letter, and does not reach the handler', async () => {
  await shop.keyspace.expire(`deadline:order:${id}`, {
    value: '{"items":"tea","correlationId":"first"}',
  });

  expect(await order()).toMatchObject({ status: 'unpaid', remainingMs: 0 });
  expect((await shop.get(`/support/orders/${id}`)).body).toMatchObject({
    items: [{ state: 'dead', error: expect.stringContaining('items') as string }],
  });
});

test('bad requests are refused', async () => {
  expect(await shop.post('/orders', { items: 'tea' })).toMatchObject({ code: 400 });
  expect(await shop.post('/orders', { items: [], payWithinMs: -1 })).toMatchObject({ code: 400 });
  expect(await shop.get('/support/orders?state=lost')).toMatchObject({ code: 400 });
  expect(await shop.post('/orders/unknown/pay')).toMatchObject({ code: 404 });
});

test('/health reports the module', async () => {
  const { body } = await shop.get('/health');
  expect(body).toMatchObject({ status: 'ok', details: { keyspace: { status: 'up' } } });
});
