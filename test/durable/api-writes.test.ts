// What a worker makes of the writes of an API process, whose events it hears like any others.
import { OnKeyEvent } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { callsOf, RedisServer, until } from '../support/index.js';
import { startLazyServer } from '../support/lazy-server.js';
import {
  contentOf,
  drained,
  handler,
  heardAll,
  LATER,
  orders,
  place,
  startProducer,
  startShop,
  startUnattended,
} from './shop.js';

const API = { workers: false };
const NAMES = orders(300);
const READS = ['exists', 'get', 'pexpiretime', 'pttl', 'strlen', 'type'];

/** In this order, each finds the keys that it needs. */
const WRITES = {
  setIfAbsent: (keys, key) => keys.setIfAbsent(key, 'first', LATER),
  set: (keys, key) => keys.set(key, 'second', LATER),
  expire: (keys, key) => keys.expire(key, LATER),
  extend: (keys, key) => keys.extend(key, 1000),
  cancel: (keys, key) => keys.cancel(key),
};

async function readsOn(server) {
  const counts = await Promise.all(READS.map((command) => callsOf(server, command)));
  return counts.reduce((sum, count) => sum + count);
}

async function readsByWrite(server, { keys }, settle = async () => {}) {
  const reads = {};
  for (const [name, write] of Object.entries(WRITES)) {
    const before = await readsOn(server);
    for (const key of NAMES) await write(keys, key);
    await settle();
    reads[name] = (await readsOn(server)) - before;
  }
  return reads;
}

it('reads none of the keys again', async () => {
  const server = await RedisServer.start();
  await startUnattended(server);
  const api = await startProducer(server, API);
  // The writes' own scripts read too.
  const alone = await readsByWrite(server, api);
  const worker = await startShop(server);
  await until(() => !worker.status().scanning);

  const heard = await readsByWrite(server, api, () => heardAll(server));

  // The margin is for the key with which `heardAll` asks.
  const added = Object.keys(WRITES).map((name) => [name, heard[name] - alone[name]]);
  expect(added.filter(([, reads]) => reads > NAMES.length / 10)).toEqual([]);
});

it('gets a short TTL to durable and plain handlers, though Redis expires nothing by itself', async () => {
  const server = await startLazyServer();
  const durable = handler();
  const plain = recorder(OnKeyEvent(['set', 'expired', 'del'], '*'));
  const worker = await startApp({ connection: server.url }, [durable, plain]);
  await until(() => !worker.status().scanning);
  const api = await startProducer(server, API);

  await place(api, ['order:set'], { ttlMs: 200 });
  await place(api, ['order:moved'], LATER);
  await durable.received(1);
  await api.keys.expire('order:moved', { ttlMs: 200 });
  await drained(worker);
  await plain.received(4);

  expect(durable.events).toMatchObject(
    ['order:set', 'order:moved'].map((key) => ({ key, value: contentOf(key), inDoubt: false })),
  );
  expect(plain.events.map(({ type, key }) => `${type} ${key}`).sort()).toEqual([
    'expired order:moved',
    'expired order:set',
    'set order:moved',
    'set order:set',
  ]);
});
