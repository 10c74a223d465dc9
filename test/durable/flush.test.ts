import { RedisServer, until } from '../support/index.js';
import {
  contentOf,
  drained,
  expectOnceEach,
  gate,
  holds,
  LATER,
  NOW,
  ORDERS,
  place,
  SOON,
  startProducer,
  startShop,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

describe('after FLUSHDB', () => {
  it('groups register again, a gap is reported, and other apps can write', async () => {
    const shop = await startShop(server);
    const producer = await startProducer(server);
    await place(producer, ['order:flushed'], LATER);

    await server.call('FLUSHDB');

    await until(() => shop.gaps().some(({ reason }) => reason === 'flush'));
    await until(async () => (await producer.groups.list()).length > 0);
    await place(producer, ORDERS, SOON);
    await drained(shop);
    expectOnceEach(shop.events, ORDERS);
    expect(shop.status().state).toBe('up');
  });

  it("the app's own calls work at once, and other clients' keys keep their values", async () => {
    const shop = await startShop(server);
    const other = server.client();
    const [own, ...foreign] = ORDERS;

    await server.call('FLUSHDB');
    const adopting = (async () => {
      for (const key of foreign) await other.set(key, contentOf(key), 'EX', 3600);
    })();
    await Promise.all([shop.groups.list(), place(shop, [own], LATER), adopting]);
    await holds(shop, { scheduled: 200 });

    await Promise.all(ORDERS.map((key) => other.pexpire(key, 30)));
    await drained(shop);
    expectOnceEach(shop.events, ORDERS);
  });

  it('a call that was running leaves nothing behind', async () => {
    const { open, body } = gate();
    const shop = await startShop(server, { body });
    await place(shop, ['order:1'], NOW);
    await shop.received(1);

    await server.call('FLUSHDB');
    open();
    await shop.app.close();

    expect(await server.call('KEYS', 'keyspace:{all}*')).toEqual([]);
  });
});

it('registers groups again after a restart that lost the data', async () => {
  const shop = await startShop(server);
  const producer = await startProducer(server);

  await server.restart();

  await until(async () => (await producer.groups.list()).length > 0);
  await place(producer, ORDERS, SOON);
  await drained(shop);
  expectOnceEach(shop.events, ORDERS);
  await until(() => shop.gaps().length > 0);
});
