import { createHash } from 'node:crypto';
import { luaSources } from '../../scripts/lua.js';
import { RedisServer, TcpProxy } from '../support/index.js';
import {
  bringForward,
  drained,
  expectNoneLost,
  expectOnceEach,
  holds,
  LATER,
  NOW,
  ORDERS,
  place,
  SOON,
  startProducer,
  startShop,
} from './shop.js';

const SOURCES = new Map(luaSources());
const digestOf = (script) => createHash('sha1').update(SOURCES.get(script)).digest('hex');

let server, proxy;
beforeEach(async () => {
  server = await RedisServer.start();
  proxy = await TcpProxy.start(server);
});

it.each([
  ['set', ['order:1', 'content of order:1', SOON], ['order:1']],
  ['expire', ['order:1', SOON], ['order:1']],
  ['cancel', ['order:1'], []],
])('rejects %s() as "outcome unknown", and does not run it again', async (method, args, calls) => {
  const shop = await startShop(server);
  const producer = await startProducer(proxy);
  await place(producer, ['order:1'], LATER);

  const dropped = proxy.dropNextReply(`\r\n${method}\r\n`);
  await expect(producer.keys[method](...args)).rejects.toMatchObject({
    code: 'OUTCOME_UNKNOWN',
    message: expect.stringContaining('outcome unknown'),
  });
  await dropped;

  await drained(producer);
  expectOnceEach(shop.events, calls);
});

it('holds a call while Redis is out of reach, and then carries it out', async () => {
  const shop = await startShop(server);
  const producer = await startProducer(proxy);
  proxy.refuse();
  proxy.cut();

  const placed = place(producer, ['order:1'], NOW);
  await holds(shop, {});
  await proxy.accept();
  await placed;

  await drained(shop);
  expectOnceEach(shop.events, ['order:1']);
});

it.each(['reconcile', 'offer', 'claim', 'finish'])(
  'loses nothing with the reply to %s.lua',
  async (script) => {
    const shop = await startShop(proxy, { leaseMs: 500 });
    const producer = await startProducer(server);
    await place(producer, ORDERS, LATER);
    // After its first use, a script goes by its digest.
    await server.call('PEXPIRE', ORDERS[0], 200);
    await holds(producer, { scheduled: 199 });

    const dropped = proxy.dropNextReply(digestOf(script));
    await server.call('EXPIRE', ORDERS[1], 7200);
    await bringForward(producer, ORDERS.slice(1));
    await dropped;

    await drained(producer);
    expectNoneLost(shop.events, ORDERS);
  },
);
