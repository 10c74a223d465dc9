import { setTimeout as pause } from 'node:timers/promises';
import { startApp } from '../support/app.js';
import { inTime, RedisServer, toArgs, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import {
  bringForward,
  contentOf,
  drained,
  expectNoneLost,
  expectOnceEach,
  expired,
  fail,
  handler,
  heardAll,
  holds,
  keysOf,
  LATER,
  NOW,
  ORDERS,
  PATIENTLY,
  place,
  SOON,
  startProducer,
  startShop,
} from './shop.js';

const three = (start) => Promise.all([start(), start(), start()]);
const eventsOf = (shops) => shops.flatMap(({ events }) => events);

/** Closing an instance makes it act on all that it has heard, so a late duplicate would show. */
async function finish(server, shops) {
  const producer = await startProducer(server);
  await drained(producer);
  for (const { app } of shops) await app.close();
  await drained(producer);
  return eventsOf(shops);
}

describe('200 orders', () => {
  it('are closed once each by three healthy instances, unless paid, and later if extended', async () => {
    const server = await RedisServer.start();
    const shops = await three(() => startShop(server));
    const [paid, extended, unpaid] = [
      ORDERS.slice(0, 50),
      ORDERS.slice(50, 100),
      ORDERS.slice(100),
    ];
    await place(shops[0], ORDERS, { ttlMs: 600_000 });

    for (const key of paid) expect(await shops[1].keys.cancel(key)).toBe(true);
    await bringForward(shops[2], extended, LATER);
    await bringForward(shops[0], unpaid);
    await holds(shops[0], { scheduled: 50 });
    expectOnceEach(eventsOf(shops), unpaid);

    await bringForward(shops[1], extended);
    const events = await finish(server, shops);
    expectOnceEach(events, [...extended, ...unpaid]);
    expect(events.filter(({ attempt }) => attempt !== 1)).toEqual([]);
  });

  it('survive all instances being down at the deadline', async () => {
    const server = await RedisServer.start();
    const instances = await three(() => Instance.start({ connection: server.url }));
    const producer = await startProducer(server);
    await place(producer, ORDERS, LATER);
    await Promise.all(instances.map((instance) => instance.kill()));
    await bringForward(producer, ORDERS);
    await expired(server, ORDERS);

    const shops = await three(() => startShop(server));

    expectOnceEach(await finish(server, shops), ORDERS);
  });

  it.each([
    ['a crash, with AOF', { appendonly: 'yes', appendfsync: 'always' }, (server) => server.kill()],
    ['a clean stop, with RDB', {}, (server) => server.shutdown({ save: true })],
  ])('survive Redis being down at the deadline: %s', async (_, config, stop) => {
    const { server, shops, at } = await inTime(1000, async (ms) => {
      const server = await RedisServer.start({ args: toArgs(config) });
      const shops = await three(() => startShop(server));
      await place(shops[0], ORDERS, LATER);
      const at = new Date(Date.now() + ms);
      await bringForward(shops[0], ORDERS, { at });
      await stop(server);
      return Date.now() < at.getTime() && { server, shops, at };
    });

    await until(() => Date.now() > at.getTime(), PATIENTLY);
    await server.restart();

    expectOnceEach(await finish(server, shops), ORDERS);
  });

  it('survive CLIENT KILL', async () => {
    const server = await RedisServer.start();
    const killer = server.client();
    let calls = 0;
    const body = async () => {
      if (++calls % 40 !== 1) return;
      await Promise.all(['pubsub', 'normal'].map((type) => killer.client('KILL', 'TYPE', type)));
    };
    const producer = await startProducer(server);
    await (await startShop(server)).app.close();
    await Promise.all(ORDERS.map((key, i) => place(producer, [key], { ttlMs: 300 + 2 * i })));

    const shops = await three(() => startShop(server, { body, leaseMs: 1000 }));
    await drained(producer);

    expectNoneLost(eventsOf(shops), ORDERS);
    await until(() => shops.every((shop) => shop.status().state === 'up'));
  });

  it('are redone within 15 s, under the same id, after kill -9 in mid-handler', async () => {
    const server = await RedisServer.start();
    const victim = await Instance.start({ connection: server.url, behaviour: { hold: true } });
    await place(await startProducer(server), ORDERS, SOON);
    await until(() => victim.calls().length === 16);
    const survivor = await startShop(server);
    await holds(survivor, { running: 16 });

    await victim.kill();
    await survivor.received(200, { timeoutMs: 15_000 });

    expectOnceEach(await finish(server, [survivor]), ORDERS);
    const redone = survivor.events.filter(({ attempt }) => attempt === 2);
    const idsOf = (calls) => Object.fromEntries(calls.map(({ key, id }) => [key, id]));
    expect(idsOf(redone)).toEqual(idsOf(victim.calls()));
  });

  it('succeed once each when the handler throws twice', async () => {
    const server = await RedisServer.start();
    const body = ({ attempt }) => attempt > 2 || fail();
    const shops = await three(() => startShop(server, { body, backoffMs: 20 }));

    await place(shops[0], ORDERS, SOON);

    const events = await finish(server, shops);
    expect(events).toHaveLength(600);
    expectNoneLost(events, ORDERS);
    for (const number of [1, 2, 3]) {
      expectOnceEach(
        events.filter(({ attempt }) => attempt === number),
        ORDERS,
      );
    }
  });

  it('keep their values when the keys are evicted under volatile-lru', async () => {
    const config = { maxmemory: '100mb', 'maxmemory-policy': 'volatile-lru' };
    const server = await RedisServer.start({ args: toArgs(config) });
    const shops = await three(() => startShop(server, { module: { ledgerBudgetBytes: 1e8 } }));
    await place(shops[0], ORDERS, LATER);

    await server.call('CONFIG', 'SET', 'maxmemory', 1);
    await until(async () => /evicted_keys:200\b/.test(await server.call('INFO', 'stats')));
    await server.call('CONFIG', 'SET', 'maxmemory', '100mb');
    await heardAll(server);
    expect(eventsOf(shops)).toEqual([]);
    await bringForward(shops[0], ORDERS);

    expectOnceEach(await finish(server, shops), ORDERS);
  });

  it('get a true answer from a cancel() that races the deadline, for every group', async () => {
    const server = await RedisServer.start();
    const [watching, blind] = [handler(), handler({ group: 'blind', watch: false })];
    const shop = await startApp({ connection: server.url }, [watching, blind]);
    const race = async (key, index) => {
      await pause(3 * index);
      await place(shop, [key], [NOW, LATER][index] ?? { ttlMs: 20 });
      await pause(16 + (index % 7));
      return shop.keys.cancel(key);
    };

    const answers = await Promise.all(ORDERS.map(race));
    await drained(shop);
    await drained(shop, 'blind');

    expect(answers.slice(0, 2)).toEqual([false, true]);
    const tooLate = ORDERS.filter((_, index) => !answers[index]);
    expect(keysOf(watching.events)).toEqual(tooLate);
    expect(keysOf(blind.events)).toEqual(tooLate);
  });

  it('come once each, with their values, when another service writes them', async () => {
    const server = await RedisServer.start();
    const shops = await three(() => startShop(server));
    const other = server.client();

    await Promise.all(ORDERS.map((key) => other.set(key, contentOf(key), 'EX', 3600)));
    await holds(shops[0], { scheduled: 200 });
    await Promise.all(ORDERS.map((key) => other.pexpire(key, 50)));
    await until(() => eventsOf(shops).length >= 200, PATIENTLY);

    expectOnceEach(await finish(server, shops), ORDERS);
  });
});
