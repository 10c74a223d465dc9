// Another client has deleted a key, and the group has not heard of it yet. The server cannot
// evict, so the key's absence is proof enough.
import { RedisServer, TcpProxy, until } from '../support/index.js';
import { bringForward, drained, heardAll, LATER, place, startProducer, startShop } from './shop.js';

let server;
let shop;
let producer;
let catchUp;

beforeEach(async () => {
  server = await RedisServer.start();
  const proxy = await TcpProxy.start(server);
  shop = await startShop(proxy);
  await until(() => !shop.status().scanning);
  producer = await startProducer(server);
  await place(producer, ['order:1'], LATER);
  await heardAll(server);
  proxy.freeze();
  await server.call('DEL', 'order:1');
  catchUp = () => {
    proxy.thaw();
    return heardAll(server);
  };
});

it('setIfAbsent() takes the key, and only the new one fires', async () => {
  const isSet = await producer.keys.setIfAbsent('order:1', 'second', LATER);
  await catchUp();

  expect(isSet).toBe(true);
  await bringForward(producer, ['order:1']);
  await drained(shop);
  expect(shop.events).toMatchObject([{ key: 'order:1', value: 'second', inDoubt: false }]);
});

it.each([
  ['extend', [1000]],
  ['expire', [LATER]],
  ['cancel', []],
  ['get', []],
])('%s() answers as for a key that never was, and nothing fires', async (method, args) => {
  const answer = await producer.keys[method]('order:1', ...args);
  await catchUp();

  expect(answer).toEqual(await producer.keys[method]('order:never', ...args));
  await drained(shop);
  expect(shop.events).toEqual([]);
});
