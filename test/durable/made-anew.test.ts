// A key is made anew after its deadline, and written through ExpiringKeys before that is heard.
import { startLazyServer } from '../support/lazy-server.js';
import { RedisServer, until } from '../support/index.js';
import {
  expectOnceEach,
  gate,
  heardAll,
  holds,
  LATER,
  NOW,
  ORDERS,
  orders,
  place,
  startProducer,
  startShop,
} from './shop.js';

const set = (keys, key) => keys.set(key, 'second', LATER);
const expire = async (keys, key) => expect(await keys.expire(key, LATER)).toBe(true);

async function expectDeliveredAndPendingAgain(server, shop, names) {
  await heardAll(server);
  await holds(shop, { scheduled: names.length });
  const calls = shop.events.filter(({ key }) => key !== 'order:slow');
  expect(calls).toHaveLength(names.length);
  expectOnceEach(calls, names);
}

describe.each(['the worker', 'another process'])('in a backlog, where %s writes', (who) => {
  it.each([
    ['SET and set()', ['SET', 'anew'], set],
    ['SET and expire()', ['SET', 'anew'], expire],
    ['SET EX and expire()', ['SET', 'anew', 'EX', 3600], expire],
    ['HSET and expire()', ['HSET', 'state', 'anew'], expire],
  ])('%s leave the passed expiry and its value', async (_, [command, ...args], write) => {
    // As among many keys with a TTL, Redis finds a key overdue only when it is written again.
    const server = await startLazyServer();
    const { open, body } = gate();
    const shop = await startShop(server, { concurrency: 1, body });
    const writer = who === 'the worker' ? shop : await startProducer(server);
    await until(() => !shop.status().scanning);
    await place(shop, ['order:slow'], NOW);
    await shop.received(1);
    await place(writer, ORDERS, { ttlMs: 300 });
    await until(async () => (await shop.groups.stats('orders')).scheduled === 0);

    for (const key of ORDERS) {
      await server.call(command, key, ...args);
      await write(writer.keys, key);
    }
    open();

    await expectDeliveredAndPendingAgain(server, shop, ORDERS);
  });
});

it.each([
  ['set()', set],
  ['expire()', expire],
])('right at the deadline, SET and %s leave the expiry and its value', async (_, write) => {
  const server = await RedisServer.start();
  const shop = await startShop(server);
  await until(() => !shop.status().scanning);
  const names = orders(100);

  for (const key of names) {
    await place(shop, [key], { ttlMs: 15 });
    // NX succeeds in the first millisecond in which the key is overdue.
    while (!(await server.call('SET', key, 'anew', 'NX')));
    await write(shop.keys, key);
  }

  await expectDeliveredAndPendingAgain(server, shop, names);
});
