import { RedisServer, toArgs } from '../support/index.js';
import {
  drained,
  expectOnceEach,
  LATER,
  ORDERS,
  place,
  SOON,
  startProducer,
  startShop,
} from './shop.js';

describe('watch: false', () => {
  it('leaves notifications off', async () => {
    const server = await RedisServer.start();
    const shop = await startShop(server, { watch: false });

    await place(shop, ORDERS, SOON);
    await drained(shop);

    expectOnceEach(shop.events, ORDERS);
    expect(await server.call('CONFIG', 'GET', 'notify-keyspace-events')).toContain('');
    expect(shop.status().state).toBe('up');
  });

  it("delivers another app's keys on a server without CONFIG or notifications", async () => {
    const server = await RedisServer.start({ args: ['--rename-command', 'CONFIG', 'HIDDEN'] });
    const shop = await startShop(server, { watch: false });

    await place(await startProducer(server), ORDERS, SOON);
    await drained(shop);

    expectOnceEach(shop.events, ORDERS);
    expect(shop.status().state).toBe('up');
  });

  it('ignores what other clients do', async () => {
    const server = await RedisServer.start({ args: toArgs({ 'notify-keyspace-events': 'KEA' }) });
    const shop = await startShop(server, { watch: false });
    await server.call('SET', 'order:foreign', '', 'PX', 1);
    await place(shop, ['order:deleted'], LATER);
    await server.call('DEL', 'order:deleted');
    await place(shop, ['order:extended'], { ttlMs: 100 });
    await server.call('EXPIRE', 'order:extended', 3600);

    expect(await shop.keys.expire('order:deleted', SOON)).toBe(true);
    await drained(shop);

    expectOnceEach(shop.events, ['order:deleted', 'order:extended']);
  });
});
