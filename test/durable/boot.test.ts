import { NO_CONFIG } from '../server/helpers.js';
import { compileApp, startApp } from '../support/app.js';
import { RedisServer, TcpProxy, toArgs, until } from '../support/index.js';
import {
  handler,
  LATER,
  NOW,
  place,
  snapshot,
  startProducer,
  startShop,
  startUnattended,
} from './shop.js';

const serverWith = (config) => RedisServer.start({ args: toArgs(config) });
const misconfigured = (cause) => ({ code: 'MISCONFIGURED', message: expect.stringMatching(cause) });

describe('a server that could evict the ledger', () => {
  it.each(['allkeys-lru', 'allkeys-lfu', 'allkeys-random'])(
    'fails the boot: %s',
    async (policy) => {
      const server = await serverWith({ maxmemory: '100mb', 'maxmemory-policy': policy });

      await expect(startShop(server)).rejects.toMatchObject(misconfigured(`${policy}.*noeviction`));
      expect(await server.call('DBSIZE')).toBe(0);
    },
  );

  it.each([
    ['a policy that is not known', 'volatile-lru', [/volatile-lru/g, 'optimistic-1']],
    ['allkeys-* with no maxmemory to be read', 'allkeys-lru', [/maxmemory:/g, 'maxmemorx:']],
  ] as const)('fails the boot: %s', async (_, policy, [from, to]) => {
    const config = { 'maxmemory-policy': policy, 'notify-keyspace-events': 'KEA' };
    const server = await RedisServer.start({ args: [...toArgs(config), ...NO_CONFIG] });
    const rewrite = (reply) => Buffer.from(reply.toString('latin1').replace(from, to), 'latin1');

    await expect(startShop(await TcpProxy.start(server, { rewrite }))).rejects.toMatchObject(
      misconfigured('could be evicted'),
    );
  });

  it('is not one without a maxmemory', async () => {
    const shop = await startShop(await serverWith({ 'maxmemory-policy': 'allkeys-lru' }));

    expect(shop.status().state).toBe('up');
  });

  it('is down with startUnhealthy, and gets nothing written', async () => {
    const server = await serverWith({ maxmemory: '100mb', 'maxmemory-policy': 'allkeys-lru' });

    const shop = await startShop(server, { module: { startUnhealthy: true } });

    expect(shop.status()).toMatchObject({
      state: 'down',
      problems: [expect.stringContaining('allkeys-lru')],
    });
    await expect(place(shop, ['order:1'], LATER)).rejects.toMatchObject(misconfigured('allkeys'));
    expect(await server.call('DBSIZE')).toBe(0);
  });

  it('suits an app without durable handlers, until that writes a key', async () => {
    const server = await serverWith({ 'maxmemory-policy': 'allkeys-lru' });
    await (await startShop(server)).app.close();
    await server.call('CONFIG', 'SET', 'maxmemory', '100mb');

    const producer = await startProducer(server);

    await expect(place(producer, ['order:1'], LATER)).rejects.toMatchObject(
      misconfigured('allkeys'),
    );
  });
});

it.each([
  ['no', [expect.stringContaining('AOF is off')]],
  ['yes', []],
])('warns unless AOF is on: appendonly %s', async (appendonly, expected) => {
  const { logs } = await startShop(await serverWith({ appendonly }));

  expect(logs.filter(({ level }) => level === 'warn').map(({ message }) => message)).toEqual(
    expected,
  );
});

it('fails on flags that are not enough, and registers nothing', async () => {
  const server = await serverWith({ 'notify-keyspace-events': 'Ex' });

  await expect(startShop(server)).rejects.toMatchObject(misconfigured('Recorder.handle'));
  expect(await server.call('DBSIZE')).toBe(0);
});

it('fails on two handlers in one group', async () => {
  const server = await RedisServer.start();
  const handlers = [handler(), handler({ pattern: 'cart:*' })];

  await expect(startApp({ connection: server.url }, handlers)).rejects.toThrow(
    /group "orders" already/,
  );
  expect(await server.call('DBSIZE')).toBe(0);
});

describe('a ledger of a newer format', () => {
  const refusal = misconfigured(/format 3.*Upgrade/);

  it('is refused, untouched', async () => {
    const server = await RedisServer.start();
    const producer = await startUnattended(server);
    await place(producer, ['order:1'], NOW);
    await server.call('SET', 'order:foreign', '', 'EX', 3600);
    await server.call('HSET', 'keyspace:{groups}', 'format', 3, 'revision', 'upgraded');
    const before = await snapshot(server);

    const closing = handler();
    const { app } = await compileApp({ connection: server.url }, [closing]);
    await expect(app.init()).rejects.toMatchObject(refusal);
    await expect(producer.groups.discard('orders')).rejects.toMatchObject(refusal);
    await expect(place(producer, ['order:2'], LATER)).rejects.toMatchObject(refusal);
    await expect(producer.groups.remove('orders')).rejects.toMatchObject(refusal);

    expect(await snapshot(server)).toEqual(before);
    expect(closing.events).toEqual([]);
  });

  it('takes a running app down', async () => {
    const server = await RedisServer.start();
    const shop = await startShop(server);

    await server.call('HSET', 'keyspace:{groups}', 'format', 3, 'revision', 'upgraded');

    await expect(place(shop, ['order:1'], NOW)).rejects.toMatchObject(refusal);
    await until(() => shop.status().state === 'down');
    expect(await server.call('KEYS', '*')).toEqual(['keyspace:{groups}']);
  });
});
