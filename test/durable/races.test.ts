import { setTimeout as sleep } from 'node:timers/promises';
import { RedisServer, serverVersion, TcpProxy, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import {
  allowEviction,
  drained,
  expectOnceEach,
  expired,
  gate,
  heardAll,
  holds,
  keysOf,
  LATER,
  NOW,
  ORDERS,
  PATIENTLY,
  place,
  serverTime,
  startProducer,
  startShop,
  startUnattended,
} from './shop.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

it('expire() is true exactly for the keys that it saved from their deadline', async () => {
  const shop = await startShop(server);
  const at = (await serverTime(server)) + 500;
  await place(shop, ORDERS, { at: new Date(at) });

  const late = [];
  await until(async () => (await serverTime(server)) > at - 20, { intervalMs: 1 });
  for (const key of ORDERS) if (!(await shop.keys.expire(key, LATER))) late.push(key);
  await holds(shop, { scheduled: ORDERS.length - late.length });

  expectOnceEach(shop.events, late);
});

it('keeps the deadline of expire() when an earlier expiry of the key is heard late', async () => {
  await allowEviction(server);
  const proxy = await TcpProxy.start(server);
  const lagging = await startShop(proxy);
  const producer = await startProducer(server);
  await place(producer, ['order:1'], LATER);
  await heardAll(server);

  proxy.freeze();
  await server.call('PEXPIRE', 'order:1', 30);
  await expired(server, ['order:1']);
  expect(await producer.keys.expire('order:1', LATER)).toBe(true);
  proxy.thaw();
  await heardAll(server);

  await holds(producer, { scheduled: 1 });
  expect(lagging.events).toEqual([]);
});

// Before Redis 7.0, set() needs PEXPIREAT too.
(serverVersion.atLeast('7.0') ? it : it.skip)(
  'answers truly for the calls before one that Redis refuses, in the same batch',
  async () => {
    // Watching would add the UNLINK of a mark.
    const { groups } = await startUnattended(server, { watch: false });
    await server.call('ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all', '-pexpireat');
    const connection = { ...server.connection, username: 'app', password: 'secret' };
    const producer = await startProducer(server, { connection });
    await place(producer, ['order:1', 'order:2'], LATER);
    await server.call('CONFIG', 'RESETSTAT');

    const answers = await Promise.allSettled([
      producer.keys.set('order:3', '', LATER),
      producer.keys.cancel('order:1'),
      producer.keys.expire('order:2', LATER),
    ]);

    expect(answers).toMatchObject([
      { status: 'fulfilled' },
      { value: true },
      { reason: { code: 'REFUSED' } },
    ]);
    await holds({ groups }, { scheduled: 2 });
    // A cancel() that is repeated may find that a watcher has taken the entry, and answer false.
    expect(await server.call('INFO', 'commandstats')).toContain('cmdstat_unlink:calls=1,');
  },
);

it('lets each call wait its own 10 s for a connection', async () => {
  await startUnattended(server);
  const proxy = await TcpProxy.start(server);
  const { keys, status } = await startProducer(proxy);
  proxy.refuse();
  proxy.cut();
  await until(() => status().state === 'down');

  const early = ['order:1', 'order:2'].map(async (key, index) => {
    await sleep(10 * index);
    await expect(keys.set(key, '', LATER)).rejects.toMatchObject({ code: 'UNAVAILABLE' });
  });
  // The calls have to differ in age; nothing is waited for.
  const late = sleep(8000).then(() => keys.set('order:3', '', LATER));
  await Promise.all(early);
  await proxy.accept();
  await late;

  expect(await server.call('KEYS', 'order:*')).toEqual(['order:3']);
});

it('lets no long call hold up the group while a suspect of a crash waits', async () => {
  const durable = { leaseMs: 1000, attempts: 2 };
  const dying = await Instance.start({
    connection: server.url,
    concurrency: 1,
    durable,
    behaviour: { hold: true },
  });
  await dying.keys('set', 'order:suspect', '', NOW);
  await until(() => dying.calls().length > 0, PATIENTLY);
  const { open, body } = gate();
  const shop = await startShop(server, {
    ...durable,
    body: ({ key }) => key === 'order:long' && body(),
  });
  await place(shop, ['order:long'], NOW);
  await shop.received(1);

  await dying.kill();
  await shop.received(2, PATIENTLY);
  await place(shop, ['order:fresh'], NOW);
  await shop.received(3);
  open();

  await drained(shop);
  expect(keysOf(shop.events)).toEqual(['order:fresh', 'order:long', 'order:suspect']);
});
