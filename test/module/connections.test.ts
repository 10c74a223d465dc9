import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Test } from '@nestjs/testing';
import {
  DurableGroups,
  ExpiringKeys,
  getKeyspaceToken,
  KeyspaceHealth,
  KeyspaceNotificationsModule,
  KeyspaceSubscriber,
  OnKeyExpired,
  OnKeySet,
  OnKeyspaceGap,
} from '../../lib/index.js';
import { startMetrics } from '../operations/sdk.js';
import { recorder } from '../support/app.js';
import { gate } from '../support/gate.js';
import { onCleanup, RedisServer, until } from '../support/index.js';

const { forRoot, forRootAsync } = KeyspaceNotificationsModule;
const onCache = { connection: 'cache' };

let main, cache;
beforeEach(async () => {
  [main, cache] = await Promise.all([RedisServer.start(), RedisServer.start()]);
});

const named = (options = {}) => forRoot({ name: 'cache', connection: cache.url, ...options });
const both = () => [forRoot({ connection: main.url }), named()];

async function start(recorders, modules = both()) {
  const logs = [];
  const log = (message, ...rest) => logs.push(`[${rest.at(-1)}] ${message}`);
  const app = await Test.createTestingModule({
    imports: [...modules, EventEmitterModule.forRoot({ wildcard: true })],
    providers: recorders.map((entry) => entry.provider ?? entry),
  })
    .setLogger({ log, warn: log, error: log })
    .compile();
  onCleanup(() => app.close().catch(() => undefined));
  await app.init();
  return { app, logs, get: (service, name?) => app.get(getKeyspaceToken(service, name)) };
}

const clientsOf = async (server) => (await server.call('CLIENT', 'LIST')).trim().split('\n').length;

it("keeps two servers' events, gaps and groups apart", async () => {
  const set = (options, prefix) => ({
    sets: recorder(OnKeySet('order:*', options)),
    listener: recorder(OnEvent(`${prefix}keyspace.set`)),
    wildcard: recorder(OnEvent(`${prefix}keyspace.*`)),
    group: recorder(OnKeyExpired('order:*', { ...options, durable: { group: 'close' } })),
    gaps: recorder(OnKeyspaceGap(options)),
  });
  const [ofMain, ofCache] = [set({}, ''), set(onCache, 'cache.')];
  const injected = {
    provide: 'keys',
    inject: [ExpiringKeys, getKeyspaceToken(ExpiringKeys, 'cache')],
    useFactory: (...both) => both,
  };
  const { app, get } = await start(
    [...Object.values(ofMain), ...Object.values(ofCache), injected],
    [
      forRoot({ connection: main.url }),
      forRootAsync({ name: 'cache', useFactory: () => ({ connection: cache.url }) }),
    ],
  );
  const [mainKeys, cacheKeys] = app.get('keys');
  expect(app.get(ExpiringKeys)).toBe(mainKeys);
  await mainKeys.set('order:main', '', { ttlMs: 50 });
  await cacheKeys.set('order:cache', '', { ttlMs: 50 });
  await Promise.all([ofMain.group.received(1), ofCache.group.received(1)]);
  await cacheKeys.set('order:cache', '', { ttlMs: 60_000 });
  await ofCache.sets.received(2);
  expect(await get(DurableGroups, 'cache').stats('close')).toMatchObject({ scheduled: 1 });
  expect(await get(DurableGroups).stats('close')).toMatchObject({ scheduled: 0 });
  await cache.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await ofCache.gaps.received(2);

  for (const [{ gaps, ...others }, key, reasons] of [
    [ofMain, 'order:main', ['startup']],
    [ofCache, 'order:cache', ['startup', 'disconnected']],
  ]) {
    expect(Object.values(others).map((one) => [...new Set(one.keys())])).toEqual(
      Array(4).fill([key]),
    );
    expect(gaps.events.map(({ reason }) => reason)).toEqual(reasons);
  }
});

it("gives the app's own emit, and a registered handler, to the connection that they name", async () => {
  const [ofMain, registered] = [recorder(OnKeySet()), []];
  const init = {
    provide: 'init',
    inject: [getKeyspaceToken(KeyspaceSubscriber, 'cache')],
    useFactory: (subscriber) =>
      subscriber.register('r', OnKeySet(), ({ key }) => registered.push(key)),
  };
  const { app } = await start([ofMain, init]);
  app.get(EventEmitter2).emit('cache.keyspace.set', { key: 'cache' });
  app.get(EventEmitter2).emit('keyspace.set', { key: 'main' });
  expect([ofMain.keys(), registered]).toEqual([['main'], ['cache']]);
});

it('puts the name on error and status events, logs and metrics, and has a health of its own', async () => {
  const collect = startMetrics();
  const fail = () => Promise.reject(new Error('No'));
  const errors = recorder(OnEvent('keyspace-notifications.error'));
  const statuses = recorder(OnEvent('keyspace-notifications.status'));
  const failing = recorder([OnKeySet('a'), OnKeySet('b', onCache)], fail);
  const { get, logs } = await start([errors, statuses, failing]);
  await main.call('SET', 'a', 1);
  await errors.received(1);
  for (const value of [1, 2]) await cache.call('SET', 'b', value);
  await errors.received(3);
  expect(errors.events.map(({ connection }) => connection)).toEqual([undefined, 'cache', 'cache']);
  expect(logs).toContain('[KeyspaceNotifications] Recorder.handle failed on "a": "No"');
  expect(logs).toContain('[KeyspaceNotifications:cache] Recorder.handle failed on "b": "No"');
  expect((await collect())['keyspace.errors']).toEqual(
    expect.arrayContaining([{ value: 1 }, { connection: 'cache', value: 2 }]),
  );

  await cache.kill();
  await statuses.received(3);
  expect(statuses.events[2]).toMatchObject({ connection: 'cache', state: 'down' });
  const states = [undefined, 'cache'].map(
    (name) => get(KeyspaceHealth, name).check('it').it.status,
  );
  expect(states).toEqual(['up', 'down']);
});

it('drains all connections at once, and keeps each writable until all have finished', async () => {
  const { opened, open } = gate();
  const group = recorder(OnKeyExpired('order:*', { durable: { group: 'close' } }));
  const slow = recorder([OnKeySet('slow'), OnKeySet('slow', onCache)], async () => {
    await opened;
    await get(ExpiringKeys).set('order:1', 'written', { ttlMs: 60_000 });
  });
  const { app, get } = await start([group, slow]);
  await Promise.all([main, cache].map((server) => server.call('SET', 'slow', 1)));
  await slow.received(2);
  const closing = app.close();
  await until(() =>
    [undefined, 'cache'].every((name) => get(KeyspaceSubscriber, name).status().state === 'down'),
  );
  open();
  await closing;
  expect(await main.call('GET', 'order:1')).toBe('written');
});

it('closes every connection when one fails the boot, and names that one', async () => {
  await cache.call('CONFIG', 'SET', 'notify-keyspace-events', 'Ex');
  await expect(start([recorder([OnKeySet(), OnKeySet('*', onCache)])])).rejects.toMatchObject({
    code: 'MISCONFIGURED',
    message: expect.stringMatching(/^Connection "cache": .*Recorder.handle/),
  });
  await until(async () => (await clientsOf(main)) + (await clientsOf(cache)) === 2);
});

it('fails the boot on an unknown, missing, repeated or bad name, before it connects', async () => {
  const late = { useFactory: () => ({ name: 'cache', connection: cache.url }) };
  for (const [message, decorators, modules] of [
    [
      /^Recorder.handle: no connection is named "cash"; pass none or "cache", or import/,
      [OnKeySet('*', { connection: 'cash' })],
      both(),
    ],
    [/no connection is named "cash"/, [OnKeyspaceGap({ connection: 'cash' })], both()],
    [
      /`connection` takes a name, not an address; pass none or "cache"/,
      [OnKeySet('*', { connection: 'redis://:secret@h' })],
      both(),
    ],
    [/every connection has a name; pass "cache" as `connection`/, [OnKeySet()], [named()]],
    [/imported 2 times with the name "cache"; .*its own `name`/, [], [named(), named()]],
    [/name must be 1 to 100 letters, .*; received "a.b"/, [], () => [named({ name: 'a.b' })]],
    [/name must be .*; received "keyspace"/, [], () => [named({ name: 'keyspace' })]],
    [/pass `name` to forRootAsync\(\) itself/, [], [forRootAsync(late)]],
    [/^Connection "cache": .*workers must be/, [], [named({ workers: 1 })]],
  ]) {
    const boot = async () =>
      start([recorder(decorators)], typeof modules === 'function' ? modules() : modules);
    await expect(boot()).rejects.toThrow(message);
  }
  expect([await clientsOf(main), await clientsOf(cache)]).toEqual([1, 1]);
});

it('warns of an @OnEvent that no connection emits', async () => {
  const listeners = recorder([OnEvent('cash.keyspace.set'), OnEvent('keyspace.set')]);
  const { logs } = await start([listeners], [named()]);
  expect(
    logs.filter((line) => line.includes('no connection emits')).sort((a, b) => a.localeCompare(b)),
  ).toEqual([
    '[KeyspaceNotifications:cache] Recorder.handle listens to "cash.keyspace.set", which no connection emits: none is named "cash"',
    '[KeyspaceNotifications:cache] Recorder.handle listens to "keyspace.set", which no connection emits: all have a name',
  ]);
});
