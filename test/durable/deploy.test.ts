import { ExpiringKeys } from '../../lib/index.js';
import { startApp } from '../support/app.js';
import { RedisServer, TcpProxy } from '../support/index.js';
import {
  bringForward,
  contentOf,
  drained,
  expectOnceEach,
  expired,
  handler,
  heardAll,
  holds,
  LATER,
  NOW,
  orders,
  place,
  SOON,
  startShop,
  startUnattended,
  valuesOf,
} from './shop.js';

const OLD = orders(30);
const NEW = OLD.map((key) => key.replace('order', 'purchase'));

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

describe('a deploy that changes the pattern', () => {
  it('gives each instance only the keys that it can match', async () => {
    const old = await startShop(server);
    const next = await startShop(server, { pattern: 'purchase:<id>' });

    await Promise.all([place(next, OLD, SOON), place(old, NEW, SOON)]);
    await drained(next);

    expectOnceEach(old.events, OLD);
    expectOnceEach(next.events, NEW);
  });

  it('does not let a nearer instance keep keys from the one that can match them', async () => {
    const link = await TcpProxy.start(server);
    const old = await startShop(link, { watch: false });
    const next = await startShop(server, { pattern: 'purchase:<id>', watch: false });
    link.slowDown(30);

    await place(next, OLD.slice(0, 5), SOON);
    await drained(next);

    expectOnceEach(old.events, OLD.slice(0, 5));
  });

  it('hands old keys to a wider pattern', async () => {
    const producer = await startUnattended(server);
    await place(producer, OLD, SOON);

    const next = await startShop(server, { pattern: ['order:*', 'purchase:*'] });
    await place(producer, NEW, SOON);
    await drained(next);

    expectOnceEach(next.events, [...OLD, ...NEW]);
  });

  describe('with keys of the old one left', () => {
    let next;
    beforeEach(async () => {
      await place(await startUnattended(server), [...OLD, 'order:paid'], LATER);
      next = await startShop(server, { pattern: 'purchase:<id>' });
      expect(await next.keys.cancel('order:paid')).toBe(true);
      await bringForward(next, OLD);
      await holds(next, { dead: OLD.length });
    });

    it('keeps them as dead letters, and takes no new ones', async () => {
      const { items } = await next.groups.deadLetters('orders');

      expectOnceEach(items, OLD);
      expect(items[0]).toMatchObject({ attempts: 0, error: expect.stringContaining('pattern') });
      expect(next.events).toEqual([]);
      await expect(place(next, ['order:new'], LATER)).rejects.toMatchObject({ code: 'NO_GROUP' });
    });

    it('delivers them after a rollback', async () => {
      const old = await startShop(server);
      await drained(old);

      expectOnceEach(old.events, OLD);
    });

    it('delivers them after a rollback to an app that writes while it boots', async () => {
      const old = handler();
      const seeder = {
        provide: 'seeder',
        inject: [ExpiringKeys],
        useFactory: (keys) => ({
          onModuleInit: () => keys.set('order:seed', contentOf('order:seed'), NOW),
        }),
      };

      await drained(await startApp({ connection: server.url }, [old, seeder]));

      expectOnceEach(old.events, [...OLD, 'order:seed']);
    });
  });
});

it('keeps values while any instance of the group wants them', async () => {
  const old = await startShop(server);
  const next = await startShop(server, { value: false });
  await place(next, ['order:1'], LATER);
  await next.app.close();

  await bringForward(old, ['order:1']);
  await drained(old);

  expect(valuesOf(old.events)).toEqual({ 'order:1': 'content of order:1' });
});

it('delivers once each while only some instances watch', async () => {
  const [blind, watching] = [await startShop(server, { watch: false }), await startShop(server)];

  for (const [index, key] of OLD.entries()) await place(blind, [key], { ttlMs: 100 + 10 * index });
  await drained(blind);
  await expired(server, OLD);
  await heardAll(server);
  await drained(blind);

  expectOnceEach([...blind.events, ...watching.events], OLD);
});

it('lets expire() promise nothing for a key that only a retired pattern matches', async () => {
  await startUnattended(server);
  const shop = await startShop(server, { pattern: 'purchase:*' });
  await server.call('SET', 'order:1', 'tea');

  expect(await shop.keys.expire('order:1', SOON)).toBe(false);
  expect(await server.call('PTTL', 'order:1')).toBe(-1);
});
