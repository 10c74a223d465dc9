import { Global, Module } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import {
  ExpiringKeys,
  KeyspaceNotificationsModule,
  OnKeyExpired,
  OnKeySet,
} from '../../lib/index.js';
import { compileApp, recorder, startApp } from '../support/app.js';
import { gate } from '../support/gate.js';
import { onCleanup, RedisServer, TcpProxy, until } from '../support/index.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

const unsubscribed = () =>
  until(async () => (await server.call('CLIENT', 'LIST', 'TYPE', 'pubsub')) === '');

it("runs handlers only while all of the app's providers are open", async () => {
  const steps = [];
  const resource = (name) => ({
    provide: name,
    useValue: {
      onApplicationBootstrap: () => steps.push('opened'),
      onModuleDestroy: () => steps.push('closed'),
    },
  });
  @Global()
  @Module({ providers: [resource('global')] })
  class Shared {}
  @Module({ providers: [resource('deep')] })
  class Deep {}
  @Module({ imports: [Deep], providers: [resource('feature')] })
  class Feature {}
  const { opened, open } = gate();
  const handle = () => opened.then(() => steps.push('handled'));
  const handler = recorder(OnKeySet('*', { concurrency: 1 }), handle);
  const listener = recorder(OnEvent('keyspace.set'), handle);
  const statuses = recorder(OnEvent('keyspace-notifications.status'), ({ state }) =>
    steps.push(state),
  );
  const providers = [handler, listener, statuses, resource('root')];
  const imports = [Shared, Feature, EventEmitterModule.forRoot()];
  const { app } = await startApp({ connection: server.url }, providers, { imports });
  await server.call('MSET', 'running', 1, 'waiting', 1);
  await listener.received(2);

  const closing = app.close();
  await unsubscribed();
  await server.call('SET', 'late', 1);
  open();
  await closing;
  const four = (step) => Array(4).fill(step);
  expect(steps).toEqual([...four('opened'), 'up', 'down', ...four('handled'), ...four('closed')]);
  expect(handler.keys()).toEqual(['running', 'waiting']);
});

it("starts last and stops first with several servers, beside the app's global modules", async () => {
  const steps = [];
  const hooks = (name) => ({
    onApplicationBootstrap: () => steps.push(`${name} opened`),
    onModuleDestroy: () => steps.push(`${name} closed`),
  });
  @Global()
  @Module({
    providers: [{ provide: 'user', inject: [ExpiringKeys], useFactory: () => hooks('user') }],
  })
  class User {}
  @Global()
  @Module({ providers: [{ provide: 'config', useValue: hooks('config') }], exports: ['config'] })
  class Config {}
  const cache = KeyspaceNotificationsModule.forRootAsync({
    name: 'cache',
    inject: ['config'],
    useFactory: () => ({ connection: `${server.url}/1` }),
  });
  const statuses = recorder(OnEvent('keyspace-notifications.status'), ({ state }) =>
    steps.push(state),
  );
  const imports = [User, cache, Config, EventEmitterModule.forRoot()];
  const { app } = await startApp({ connection: server.url }, [statuses], { imports });
  await app.close();

  expect(steps.map((step) => step.split(' ').at(-1)).join(' ')).toBe(
    'opened opened up up down down closed closed',
  );
});

it('refuses a Nest that starts other modules after the handlers', async () => {
  @Module({})
  class Database {}
  const { app } = await compileApp({ connection: server.url }, [], { imports: [Database] });
  const modules = [...app.get(ModulesContainer).values()];
  modules.find(({ metatype }) => metatype === Database).distance = -2;

  await expect(app.init()).rejects.toThrow(/Nest starts \["Database"\] after .* Upgrade/);
});

it('waits for a listener that outlasts the handlers', async () => {
  const { opened, open } = gate();
  const steps = [];
  const listener = recorder(OnEvent('keyspace.set'), () => opened.then(() => steps.push('ended')));
  const imports = [EventEmitterModule.forRoot()];
  const { app } = await startApp({ connection: server.url }, [listener], { imports });
  await server.call('SET', 'a', 1);
  await listener.received(1);
  const closing = app.close().then(() => steps.push('closed'));
  await unsubscribed();
  open();
  await closing;
  expect(steps).toEqual(['ended', 'closed']);
});

it('gives up on a stuck handler after shutdownTimeoutMs, and says so', async () => {
  const { opened, open } = gate();
  const stuck = recorder(OnKeySet('*', { concurrency: 1 }), () => opened);
  const { subscriber, status, logs } = await startApp(
    { connection: server.url, shutdownTimeoutMs: 30 },
    [stuck],
  );
  await server.call('MSET', 'a', 1, 'b', 1, 'c', 1);
  await until(() => status().counters.events === 3);

  await subscriber.stop();
  open();
  await until(() => status().queues[1].running === 0);
  expect(stuck.keys()).toEqual(['a']);
  expect(logs.at(-1).message).toBe(
    'The shutdown stops waiting after 30 ms. Recorder.handle has 1 running and 2 waiting, which are dropped',
  );
});

it('keeps ExpiringKeys usable until the HTTP server has closed', async () => {
  const orders = recorder(OnKeyExpired('order:*', { durable: { group: 'orders' } }));
  const { app: module, keys } = await compileApp({ connection: server.url }, [orders]);
  const app = module.createNestApplication();
  onCleanup(() => app.close());
  const [arrived, { opened, open }] = [gate(), gate()];
  app.use((_request, response) => {
    arrived.open();
    void opened
      .then(() => keys.set('order:1', 'x', { ttlMs: 60_000 }))
      .then(() => 'written', String)
      .then((outcome) => response.set('connection', 'close').send(outcome));
  });
  await app.listen(0, server.host);
  const reply = fetch(await app.getUrl());
  await arrived.opened;

  const closing = app.close();
  await until(() => !app.getHttpServer().listening);
  open();
  expect(await (await reply).text()).toBe('written');
  await closing;
  expect(await server.call('GET', 'order:1')).toBe('x');
  await expect(keys.cancel('order:1')).rejects.toThrow('The module has shut down');
});

describe('stop()', () => {
  it('ends listening for good, and leaves ExpiringKeys working', async () => {
    const sets = recorder(OnKeySet());
    const orders = recorder(OnKeyExpired('order:*', { durable: { group: 'orders' } }));
    const imports = [EventEmitterModule.forRoot()];
    const started = await startApp({ connection: server.url }, [sets, orders], { imports });
    await Promise.all([started.subscriber.stop(), started.subscriber.stop()]);
    await unsubscribed();
    await started.keys.set('order:1', 'x', { ttlMs: 60_000 });
    started.app.get(EventEmitter2).emit('keyspace.set', { key: 'a' });
    expect(await started.keys.cancel('order:1')).toBe(true);
    expect([started.status().state, sets.events, started.gaps()]).toEqual(['down', [], []]);
  });

  it('before boot keeps the module from listening', async () => {
    const sets = recorder(OnKeySet());
    const imports = [EventEmitterModule.forRoot()];
    const { app, subscriber } = await compileApp({ connection: server.url }, [sets], { imports });
    await subscriber.stop();
    await app.init();
    app.get(EventEmitter2).emit('keyspace.set', { key: 'a' });
    expect([subscriber.status().state, sets.events]).toEqual(['down', []]);
    expect(await server.call('CLIENT', 'LIST', 'TYPE', 'pubsub')).toBe('');
  });

  it('ends a boot that waits for the server', async () => {
    const proxy = await TcpProxy.start(server);
    proxy.freeze();
    const options = { connection: proxy.url, bootTimeoutMs: 600_000 };
    const { app, subscriber } = await compileApp(options, [recorder(OnKeySet())]);
    const booting = app.init();
    await until(() => proxy.linkCount > 0);
    await subscriber.stop();
    await booting;
    expect(subscriber.status().state).toBe('down');
  });
});
