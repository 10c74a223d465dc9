import { RedisServer, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import {
  bringForward,
  distinctKeysOf,
  drained,
  expectOnceEach,
  heardAll,
  holds,
  LATER,
  NOW,
  ORDERS,
  orders,
  PATIENTLY,
  place,
  serverTime,
  SOON,
  startProducer,
  startShop,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

describe('an instance that was frozen', () => {
  it('neither cancels nor repeats anything on account of its old events', async () => {
    const sleeper = await Instance.start({ connection: server.url });
    const shop = await startShop(server);
    const [reopened, closed] = [ORDERS.slice(0, 100), ORDERS.slice(100)];
    sleeper.pause();
    await place(shop, reopened, LATER);
    await Promise.all(reopened.map((key) => shop.keys.cancel(key)));
    await place(shop, reopened, LATER);
    await place(shop, closed, SOON);
    await holds(shop, { scheduled: 100 });
    await shop.app.close();

    sleeper.resume();
    await heardAll(server);

    const producer = await startProducer(server);
    await bringForward(producer, reopened);
    await drained(producer);
    expectOnceEach(shop.events, closed);
    expectOnceEach(sleeper.calls(), reopened);
  });

  it('has its signal aborted, and its late failure ignored, once its work has moved', async () => {
    const sleeper = await Instance.start({
      connection: server.url,
      durable: { leaseMs: 1000, attempts: 1 },
      behaviour: { hold: true, delayMs: 400, failAttempts: 9 },
    });
    const producer = await startProducer(server);
    await place(producer, ['order:1'], NOW);
    await until(() => sleeper.calls().length > 0);
    sleeper.pause();
    const shop = await startShop(server);
    await drained(shop);

    sleeper.resume();
    await sleeper.release();

    expect(await sleeper.stop()).toBe(0);
    expectOnceEach(shop.events, ['order:1']);
    expect(sleeper.calls()[0]).toMatchObject({
      id: shop.events[0].id,
      outcome: 'threw',
      aborted: true,
    });
    await drained(shop);
  });
});

it('sets aside a key that crashes its process, and none of its neighbours', async () => {
  const names = orders(40);
  const culprit = names[5];
  const options = {
    connection: server.url,
    durable: { attempts: 3, leaseMs: 1000 },
    behaviour: { crashOn: [culprit], delayMs: 10 },
  };
  const instances = await Promise.all([1, 2, 3, 4].map(() => Instance.start(options)));
  const producer = await startProducer(server);

  await place(producer, names, NOW);
  await holds(producer, { dead: 1 });

  expect((await producer.groups.deadLetters('orders')).items).toMatchObject([
    { key: culprit, attempts: 3, error: expect.stringMatching(/died or stalled/) },
  ]);
  expect(distinctKeysOf(instances.flatMap((instance) => instance.done()))).toEqual(
    names.filter((key) => key !== culprit),
  );
  expect(instances.filter(({ running }) => running)).toHaveLength(1);
});

it.each([5, -5])("goes by the server's clock when the app's is off by %d minutes", async (off) => {
  const instance = await Instance.start({ connection: server.url, clockSkewMs: off * 60_000 });

  const before = await serverTime(server);
  await instance.keys('set', 'order:early', '', { ttlMs: 120_000 });
  await instance.keys('set', 'order:1', '', { ttlMs: 300 });
  const after = await serverTime(server);
  await until(() => instance.done().length > 0, PATIENTLY);

  expect(await instance.stop()).toBe(0);
  const [{ key, expiredAt, startedAt }, ...others] = instance.calls();
  expect([key, others]).toEqual(['order:1', []]);
  expect(expiredAt).toBeGreaterThanOrEqual(before + 300);
  expect(expiredAt).toBeLessThanOrEqual(after + 300);
  expect(startedAt).toBeGreaterThan(expiredAt);
});
