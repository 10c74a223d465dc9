import { startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import {
  drained,
  EMPTY,
  expectOnceEach,
  fail,
  gate,
  handler,
  holds,
  LATER,
  NOW,
  orders,
  place,
  startProducer,
  startShop,
  startUnattended,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

it("lists every app's groups", async () => {
  const { groups } = await startProducer(server);
  expect(await groups.list()).toEqual([]);

  await startShop(server);
  await startShop(server, { group: 'carts', pattern: 'cart:*' });

  expect(await groups.list()).toEqual(['carts', 'orders']);
});

it('counts expiries by stage', async () => {
  const { open, body: wait } = gate();
  const body = ({ key }) => (key === 'order:poison' ? fail() : wait());
  const shop = await startShop(server, { body, attempts: 1, concurrency: 2 });
  expect(await shop.groups.stats('orders')).toEqual({
    ...EMPTY,
    retrying: 0,
    oldestDueMs: 0,
    paused: false,
  });
  await place(shop, ['order:poison'], NOW);
  await holds(shop, { dead: 1 });

  await place(shop, orders(9).slice(0, 4), LATER);
  await place(shop, orders(9).slice(4), NOW);

  await holds(shop, { scheduled: 4, due: 3, running: 2, dead: 1 });
  open();
});

describe('dead letters', () => {
  const names = orders(300);
  let shop, isBroken;
  beforeEach(async () => {
    isBroken = true;
    shop = await startShop(server, { body: () => isBroken && fail(), attempts: 1 });
    await place(shop, names, NOW);
    await holds(shop, { dead: 300 });
    shop.events.length = 0;
  });

  it.each([
    [undefined, [100, 100, 100]],
    [280, [280, 20]],
    [1000, [300]],
  ])('come in pages of %s', async (limit, sizes) => {
    const pages = [];
    do {
      pages.push(await shop.groups.deadLetters('orders', { limit, cursor: pages.at(-1)?.cursor }));
    } while (pages.at(-1).cursor);

    expect(pages.map(({ items }) => items.length)).toEqual(sizes);
    expectOnceEach(
      pages.flatMap(({ items }) => items),
      names,
    );
  });

  it('can be paged through while they are discarded', async () => {
    const first = await shop.groups.deadLetters('orders', { limit: 2 });
    for (const { id } of first.items) expect(await shop.groups.discard('orders', id)).toBe(1);

    const rest = await shop.groups.deadLetters('orders', { limit: 1000, cursor: first.cursor });

    expectOnceEach([...first.items, ...rest.items], names);
    expect(await shop.groups.discard('orders', first.items[0].id)).toBe(0);
    expect(await shop.groups.discard('orders')).toBe(298);
    expect(await shop.groups.deadLetters('orders')).toEqual({ items: [] });
    expect(shop.events).toEqual([]);
  });

  it('are replayed, one or all, with the same id and fresh attempts', async () => {
    const [{ id, key }] = (await shop.groups.deadLetters('orders')).items;
    isBroken = false;

    expect(await shop.groups.replay('orders', id)).toBe(1);
    await holds(shop, { dead: 299 });
    expect(shop.events).toMatchObject([{ id, key, attempt: 1 }]);

    expect(await shop.groups.replay('orders')).toBe(299);
    await drained(shop);
    expectOnceEach(shop.events, names);
  });

  it('are replayed once, though they die again at once', async () => {
    expect(await shop.groups.replay('orders')).toBe(300);
    await holds(shop, { dead: 300 });

    expectOnceEach(shop.events, names);
  });

  it('are not touched by an id that names none', async () => {
    for (const method of ['replay', 'discard']) {
      expect(await shop.groups[method]('orders', '0'.repeat(21))).toBe(0);
      for (const id of ['', 'nonsense']) {
        await expect(shop.groups[method]('orders', id)).rejects.toThrow(/21 letters and digits/);
      }
    }
    await holds(shop, { dead: 300 });
  });
});

describe('remove()', () => {
  it('rejects while the group has a worker', async () => {
    const shop = await startShop(server);

    await expect(shop.groups.remove('orders')).rejects.toThrow(/has a worker/);
    expect(await shop.groups.list()).toEqual(['orders']);
  });

  it("deletes all of one group, but not the keys or another group's share", async () => {
    const handlers = [handler({ body: fail, attempts: 1 }), handler({ group: 'audit' })];
    const shop = await startApp({ connection: server.url }, handlers);
    await place(shop, ['order:dead'], NOW);
    await shop.keys.set('order:1', 'x'.repeat(1000), LATER);
    await holds(shop, { scheduled: 1, dead: 1 });
    await shop.app.close();
    const { groups, keys } = await startProducer(server);

    expect(await groups.remove('orders')).toBe(true);
    expect(await groups.remove('orders')).toBe(false);

    expect(await groups.list()).toEqual(['audit']);
    expect(await server.call('KEYS', '*orders*')).toEqual([]);
    expect((await server.call('HVALS', 'keyspace:{all}')).sort()).toEqual(['1', 'x'.repeat(1000)]);

    expect(await groups.remove('audit')).toBe(true);
    expect((await server.call('KEYS', '*')).sort()).toEqual(['keyspace:{groups}', 'order:1']);
    await expect(keys.set('order:2', '', LATER)).rejects.toMatchObject({ code: 'NO_GROUP' });
  });
});

it('names the known groups when asked for another', async () => {
  const { groups } = await startShop(server);

  for (const method of ['stats', 'deadLetters', 'replay', 'discard']) {
    await expect(groups[method]('ordres')).rejects.toMatchObject({
      code: 'NO_GROUP',
      message: expect.stringMatching(/"ordres".*"orders"/),
    });
  }
});

it('refuses bad arguments', async () => {
  const { groups } = await startShop(server);

  for (const call of [
    () => groups.stats(),
    () => groups.remove('a b'),
    () => groups.discard('orders', null),
    () => groups.replay('orders', 7),
    () => groups.deadLetters('orders', { limit: 0 }),
    () => groups.deadLetters('orders', { cursor: 'nonsense' }),
    () => groups.deadLetters('orders', { page: 2 }),
  ]) {
    await expect(call()).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  }
});

it('names a group with due work and no worker in the status, until one comes', async () => {
  await place(
    await startUnattended(server, { group: 'carts', pattern: 'cart:*' }),
    ['cart:1'],
    LATER,
  );
  await place(await startUnattended(server), ['order:1'], NOW);
  await holds(await startProducer(server), { due: 1 });

  const observer = await startProducer(server);
  await until(() => observer.status().unattendedGroups.length > 0);
  expect(observer.status()).toMatchObject({
    state: 'degraded',
    unattendedGroups: ['orders'],
    problems: [expect.stringMatching(/"orders" has due work and no worker/)],
  });

  await drained(await startShop(server));
  // A new connection brings the next look forward.
  await server.call('CLIENT', 'KILL', 'TYPE', 'normal');
  await until(() => observer.status().state === 'up');
  expect(observer.status().unattendedGroups).toEqual([]);
});
