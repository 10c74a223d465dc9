import { setTimeout as pause } from 'node:timers/promises';
import { drained, expired, holds } from '../durable/shop.js';
import { gate } from '../support/gate.js';
import { until } from '../support/index.js';
import { CLOSE, idsOf, inMinutes, REMIND, useOrders } from './orders-app.js';

const site = useOrders();

function placeAll({ orders }, ids, payBy) {
  return Promise.all(ids.map((id) => orders.place(id, payBy)));
}

async function moveAll({ groups, keys }, at) {
  const { items } = await groups.entries(CLOSE);
  await Promise.all(items.map(({ key }) => keys.expire(key, { at })));
}

test('an unpaid order is reminded of and closed, and a paid one is left alone', async () => {
  const app = await site.start();
  await placeAll(app, ['unpaid', 'paid'], inMinutes(30));
  await app.orders.pay('paid');

  await moveAll(app, inMinutes(4));
  await drained(app, REMIND);
  expect(app.mails).toMatchObject([{ id: 'unpaid' }]);
  expect(await site.count('closed')).toBe(0);

  await moveAll(app, inMinutes(0));
  await drained(app, CLOSE);
  expect(app.restocked).toEqual(['unpaid']);
  await expect(app.orders.pay('unpaid')).rejects.toMatchObject({ status: 409 });
});

describe('with handlers that come before the commit', () => {
  /** As requests do that have more work before their commit. */
  async function placeHundred(app, payBy) {
    for (const id of idsOf(100)) {
      await app.inTransaction(() => app.orders.place(id, payBy).then(() => pause(10)));
    }
  }

  test('100 orders that are due at once all close', async () => {
    const app = await site.start();

    await placeHundred(app, inMinutes(0));
    await drained(app, CLOSE);

    expect(await site.count('closed')).toBe(100);
  });

  test('100 orders whose reminders are due at once each get one', async () => {
    const app = await site.start();

    await placeHundred(app, inMinutes(4));
    await drained(app, REMIND);

    expect(app.mails.length).toBe(100);
  });

  test.each([
    ['close', -60, CLOSE, { restocked: ['1'] }],
    ['remind', 4, REMIND, { mails: [{ id: '1' }] }],
  ])("%s() waits for the caller's own transaction", async (method, minutes, group, outcome) => {
    const app = await site.start();

    await app.inTransaction(async () => {
      await app.orders.place('1', inMinutes(minutes));
      await until(() => app.ended(`Orders.${method}`) > 0);
    });
    await drained(app, group);

    expect({ restocked: app.restocked, mails: app.mails }).toMatchObject(outcome);
  });
});

describe('while Redis is down', () => {
  test('the buyer can pay, and is not asked to afterwards', async () => {
    const app = await site.start();
    await placeAll(app, ['unpaid', 'paid'], inMinutes(30));
    await site.redis.shutdown({ save: true });

    const failure = await app.orders.pay('paid').catch((error) => error.code);
    await site.redis.restart();
    await moveAll(app, inMinutes(4));
    await drained(app, REMIND);

    expect({ failure, paid: await site.count('paid'), mails: app.mails }).toEqual({
      failure: undefined,
      paid: 1,
      mails: [expect.objectContaining({ id: 'unpaid' })],
    });
  });

  test('no order is placed without its deadline', async () => {
    const app = await site.start({ writeTimeoutMs: 200 });
    await site.redis.kill();

    await expect(app.orders.place('1', inMinutes(30))).rejects.toThrow('ExpiringKeys.set');

    expect(await site.table().count()).toBe(0);
  });
});

test('an order that is rolled back gets no reminder, and leaves no work', async () => {
  const app = await site.start();

  const placing = app.inTransaction(async () => {
    await placeAll(app, ['1'], inMinutes(4));
    throw new Error('Out of stock');
  });
  await expect(placing).rejects.toThrow('Out of stock');
  await drained(app, REMIND);
  await moveAll(app, inMinutes(0));
  await drained(app, CLOSE);

  expect([...app.mails, ...app.restocked]).toEqual([]);
});

test('an order whose payment is rolled back still closes', async () => {
  const app = await site.start();
  await placeAll(app, ['1'], inMinutes(30));

  const paying = app.inTransaction(async () => {
    await app.orders.pay('1');
    throw new Error('Declined');
  });
  await expect(paying).rejects.toThrow('Declined');
  await moveAll(app, inMinutes(0));
  await drained(app, CLOSE);

  expect(app.restocked).toEqual(['1']);
});

test('an order that is paid at its deadline is either paid or restocked', async () => {
  const app = await site.start();
  const ids = idsOf(50);
  await placeAll(app, ids, inMinutes(30));

  const [, payments] = await Promise.all([
    moveAll(app, inMinutes(0)),
    Promise.allSettled(ids.map((id) => app.orders.pay(id))),
  ]);
  await drained(app, CLOSE);

  const refused = ids.filter((_, at) => payments[at].status === 'rejected');
  expect(new Set(app.restocked)).toEqual(new Set(refused));
  expect(await site.count('paid')).toBe(ids.length - refused.length);
});

test('a failed restock rolls the closing back, so that the retry restocks', async () => {
  let attempts = 0;
  const restock = () => {
    if (++attempts === 1) throw new Error('Deadlock');
  };
  const app = await site.start({ restock });

  await placeAll(app, ['1'], inMinutes(0));
  await drained(app, CLOSE);

  expect(app.restocked).toEqual(['1']);
  expect(await site.count('closed')).toBe(1);
});

test('a backlog of slow calls leaves connections for requests', async () => {
  const [slow, entered] = [gate(), []];
  const app = await site.start({ restock: (id) => entered.push(id) && slow.opened });
  await placeAll(app, idsOf(16), inMinutes(30));
  await app.groups.pause(CLOSE);
  await moveAll(app, inMinutes(0));
  await app.groups.resume(CLOSE);
  await until(() => entered.length > 0);

  const request = app.orders.place('new', inMinutes(30)).then(() => app.orders.pay('new'));
  await until(() => request.then(() => true), { message: 'the request' }).finally(slow.open);

  await until(async () => (await site.count('closed')) === 16);
});

test("another module's cache neither fires nor cancels a deadline", async () => {
  const app = await site.start();
  await placeAll(app, ['42', '43'], inMinutes(30));

  await site.redis.call('SET', 'order:42', 'cached', 'PX', 20);
  await site.redis.call('DEL', 'order:43');
  await expired(site.redis, ['order:42']);
  // Its events come after those of the cache.
  await placeAll(app, ['last'], inMinutes(0));
  await until(() => app.restocked.includes('last'));

  await holds(app, { scheduled: 2 }, CLOSE);
  expect(app.restocked).toEqual(['last']);
});
