import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { ContextIdFactory, REQUEST } from '@nestjs/core';
import { EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { KeyspaceSubscriber, OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { compileApp, recorder, startApp } from '../support/app.js';
import { onCleanup, RedisServer, until } from '../support/index.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

const start = (providers, imports = []) =>
  startApp({ connection: server.url }, providers, { imports });
const warnings = ({ logs }) =>
  logs.filter(({ level }) => level === 'warn').map(({ message }) => message);

it.each([{}, { wildcard: true }])(
  'calls everything once when the bootstrap hooks run twice, on an emitter with %j',
  async (emitterOptions) => {
    const [plain, listener, registered] = [
      recorder(OnKeySet()),
      recorder(OnEvent('keyspace.set')),
      [],
    ];
    const durable = recorder(OnKeyExpired('order:*', { durable: { group: 'close' } }));
    let inits = 0;
    const useFactory = (subscriber) => ({
      onModuleInit() {
        inits++;
        subscriber.register('registered', OnKeySet(), (event) => registered.push(event));
      },
    });
    const init = { provide: 'init', inject: [KeyspaceSubscriber], useFactory };
    const imports = [EventEmitterModule.forRoot(emitterOptions)];
    const { app: module, keys, allGaps } = await start([plain, listener, durable, init], imports);
    const app = await module.createNestApplication().init();
    onCleanup(() => app.close());
    await keys.set('order:1', '', { ttlMs: 50 });
    await durable.received(1);
    await app.close();
    expect(inits).toBe(2);
    const calls = [plain.events, listener.events, durable.events, registered, allGaps];
    expect(calls.map(({ length }) => length)).toEqual([1, 1, 1, 1, 1]);
  },
);

describe('a class that two modules provide', () => {
  const twice = ({ provider }) => {
    @Module({ providers: [provider] })
    class Orders {}
    @Module({ providers: [provider] })
    class Admin {}
    return start([], [Orders, Admin]);
  };
  const cause =
    'as Recorder is provided by both Orders and Admin; ' +
    'provide it in one module, export it there, and import that module in the other';

  it('is named in a warning', async () => {
    expect(warnings(await twice(recorder(OnKeySet())))).toEqual([
      `Recorder.handle is called twice for each event, ${cause}`,
    ]);
  });

  it.each(['durable', 'shared'])('fails the boot if it has a %s group', async (kind) => {
    await expect(twice(recorder(OnKeyExpired('a:*', { [kind]: { group: 'g' } })))).rejects.toThrow(
      `Recorder.handle: the group "g" would have two handlers, ${cause}`,
    );
  });

  it('is not confused with two classes of one name', async () => {
    @Module({ providers: [recorder(OnKeySet()).provider] })
    class Feature {}
    expect(warnings(await start([recorder(OnKeySet())], [Feature]))).toEqual([]);
  });
});

describe('a factory with a request-scoped dependency', () => {
  const factory = (provide, type) => ({
    provide,
    inject: [REQUEST],
    useFactory: (request) => Object.assign(new type(), { request }),
  });

  it('has its handlers called, on an object for each event', async () => {
    const calls = [];
    class Orders {
      request;
      @OnKeySet() handle({ key }) {
        calls.push(`handler ${key} ${this.request.key}`);
      }
    }
    const started = await start([factory(Orders, Orders)], [EventEmitterModule.forRoot()]);
    await server.call('MSET', 'a', 1, 'b', 1);
    await until(() => calls.length === 2);
    await started.app.close();
    expect(calls).toEqual(['handler a a', 'handler b b']);
    expect(warnings(started)).toEqual([]);
  });

  it('is named at boot where its token does not tell the class', async () => {
    class Hidden {
      @OnKeySet() handle() {}
    }
    expect(warnings(await start([factory('orders', Hidden)]))).toContainEqual(
      expect.stringMatching(/Hidden.* not called.*\["orders"\].*as its token/),
    );
  });
});

it("honours the app's ContextIdStrategy, as @OnEvent does", async () => {
  const tenants = new Map();
  ContextIdFactory.apply({
    attach(contextId, { payload }) {
      const [tenant] = payload.key.split(':');
      if (!tenants.has(tenant)) tenants.set(tenant, ContextIdFactory.create());
      const resolve = ({ isTreeDurable }) => (isTreeDurable ? tenants.get(tenant) : contextId);
      return { resolve, payload: { tenant } };
    },
  });
  onCleanup(() => ContextIdFactory.apply(undefined));
  const calls = [];

  @Injectable({ scope: Scope.REQUEST, durable: true })
  class PerTenant {
    count = 0;
    constructor(@Inject(REQUEST) readonly request) {}

    @OnKeySet('*', { concurrency: 1 })
    handle() {
      calls.push(`${this.request.tenant} ${++this.count}`);
    }
  }
  const { app } = await compileApp({ connection: server.url }, [PerTenant]);
  await app.init();
  await server.call('MSET', 'acme:1', 1, 'zeta:1', 1, 'acme:2', 1);
  await until(() => calls.length === 3);
  expect(calls).toEqual(['acme 1', 'zeta 1', 'acme 2']);
});
