import { startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import { drained, handler, orders, place, serverTime } from './shop.js';

it('hears a mass deletion in one group, however many idle groups watch beside it', async () => {
  const server = await RedisServer.start();
  const busy = handler();
  const idle = Array.from({ length: 199 }, (_, n) =>
    handler({ group: `idle-${n}`, pattern: `idle-${n}:*` }),
  );
  // About the default, which depends on the machine.
  const options = { connection: server.url, memoryBudgetBytes: 2 ** 30 };
  const shop = await startApp(options, [busy, ...idle]);
  const names = orders(30_000);
  const at = (await serverTime(server)) + 5000;
  await place(shop, names, { at: new Date(at) });
  await until(async () => (await serverTime(server)) > at - 500);

  const deleted = await server.call('DEL', names);
  await drained(shop);

  // On a slow machine the deletion can come too late.
  expect(busy.events.length).toBe(names.length - deleted);
  expect(shop.status().counters.dropped).toBe(0);
});
