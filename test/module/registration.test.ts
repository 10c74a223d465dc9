import { Inject, Injectable, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  DurableGroups,
  ExpiringKeys,
  KeyspaceHealth,
  KeyspaceNotificationsModule,
  KeyspaceSubscriber,
  OnKeyExpired,
  OnKeySet,
} from '../../lib/index.js';
import { compileApp, recorder, startApp } from '../support/app.js';
import { onCleanup, RedisServer, until } from '../support/index.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

const compile = (imports, providers = []) =>
  Test.createTestingModule({ imports, providers })
    .setLogger({ log() {}, warn() {}, error() {} })
    .compile();

async function expectToHear(module) {
  const sets = recorder(OnKeySet());
  const app = await compile([module], [sets.provider]);
  onCleanup(() => app.close());
  await app.init();
  await server.call('SET', 'a', 1);
  await sets.received(1);
  expect(sets.keys()).toEqual(['a']);
}

const clientCount = async () => (await server.call('CLIENT', 'LIST')).trim().split('\n').length;

describe('forRoot', () => {
  it('takes a URL', () =>
    expectToHear(KeyspaceNotificationsModule.forRoot({ connection: server.url })));

  it('takes ioredis options', () =>
    expectToHear(
      KeyspaceNotificationsModule.forRoot({ connection: Object.freeze(server.connection) }),
    ));

  it('opens no socket before the app starts', async () => {
    const { status } = await compileApp({ connection: server.url }, [recorder(OnKeySet())]);
    expect(await clientCount()).toBe(1);
    expect(status().state).toBe('down');
  });

  it('makes its services injectable in a module that does not import it', async () => {
    const services = [KeyspaceSubscriber, KeyspaceHealth, ExpiringKeys, DurableGroups];
    @Module({ providers: [{ provide: 'all', inject: services, useFactory: (...all) => all }] })
    class Feature {}
    const { app } = await startApp({ connection: server.url }, [], { imports: [Feature] });
    expect(app.get('all').map((service) => service.constructor)).toEqual(services);
  });
});

describe('forRootAsync', () => {
  @Module({ providers: [{ provide: 'url', useFactory: () => server.url }], exports: ['url'] })
  class ConfigModule {}

  @Injectable()
  class Options {
    constructor(@Inject('url') private readonly url) {}
    create() {
      return { connection: this.url };
    }
  }

  @Module({ imports: [ConfigModule], providers: [Options], exports: [Options] })
  class OptionsModule {}

  it.each([
    ['useFactory', { inject: ['url'], useFactory: async (url) => ({ connection: url }) }],
    ['useClass', { useClass: Options }],
    ['useExisting', { useExisting: Options }],
  ])('takes %s', (_, options) =>
    expectToHear(
      KeyspaceNotificationsModule.forRootAsync({
        imports: [ConfigModule, OptionsModule],
        ...options,
      }),
    ),
  );

  it('checks what the factory returns', async () => {
    const useFactory = () => ({ connection: server.url, workers: 'no' });
    await expect(
      compile([KeyspaceNotificationsModule.forRootAsync({ useFactory })]),
    ).rejects.toThrow(
      'KeyspaceNotificationsModule: workers must be true, false or \'plain\'; received "no"',
    );
  });
});

describe('a second import', () => {
  it.each([
    ['with options', () => KeyspaceNotificationsModule.forRoot({ connection: server.url })],
    ['bare', () => KeyspaceNotificationsModule],
  ])('%s is refused with the fix', async (_, second) => {
    @Module({ imports: [second()] })
    class Feature {}
    await expect(
      compileApp({ connection: server.url }, [], { imports: [Feature] }),
    ).rejects.toThrow(/^KeyspaceNotificationsModule: .*import it once/);
  });

  it('of the very same module is no second one', async () => {
    const module = KeyspaceNotificationsModule.forRoot({ connection: server.url });
    @Module({ imports: [module] })
    class Feature {}
    @Module({ imports: [module, Feature] })
    class Root {}
    await expectToHear(Root);
  });
});

describe('a client as `connection`', () => {
  it('lends its options, and is never subscribed on, changed or closed', async () => {
    const client = server.client({ db: 3, keyPrefix: 'app:' });
    const id = await client.client('ID');
    const snapshot = () => ({
      options: { ...client.options },
      listeners: client.eventNames().map((name) => [name, client.listenerCount(name)]),
      members: Object.keys(client),
    });
    const before = snapshot();
    const expiries = recorder(OnKeyExpired('order:*'));
    const { app } = await startApp({ connection: client }, [expiries]);
    await client.set('order:1', 'x', 'PX', 20);
    await expiries.received(1);
    await app.close();

    expect(expiries.events).toMatchObject([{ key: 'order:1', db: 3 }]);
    expect(snapshot()).toEqual(before);
    expect(await server.call('CLIENT', 'LIST', 'ID', id)).toMatch(/ sub=0 psub=0 .*cmd=set/);
  });

  it('is not connected if it is lazy', async () => {
    const client = server.client({ lazyConnect: true });
    const { app, status } = await startApp({ connection: client }, [recorder(OnKeySet())]);
    expect(status().state).toBe('up');
    await app.close();
    expect(client.status).toBe('wait');
    await until(async () => (await clientCount()) === 1);
  });
});
