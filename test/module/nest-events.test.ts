import { Module } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { firstValueFrom } from 'rxjs';
import { OnKeyChanged, OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { compileApp, recorder, startApp } from '../support/app.js';
import { callsOf, until } from '../support/index.js';
import { startLazyServer } from '../support/lazy-server.js';

let server;
beforeEach(async () => {
  server = await startLazyServer();
});

async function compile(providers, emitterOptions = {}) {
  const imports = [EventEmitterModule.forRoot(emitterOptions)];
  const compiled = await compileApp({ connection: server.url }, providers, { imports });
  return { ...compiled, emitter: compiled.app.get(EventEmitter2) };
}

async function start(providers, emitterOptions = {}) {
  const compiled = await compile(providers, emitterOptions);
  await compiled.app.init();
  return compiled;
}

const EMITTERS = [
  {},
  { wildcard: true },
  { wildcard: true, delimiter: ':' },
  { wildcard: true, delimiter: '_' },
];

describe.each(EMITTERS)('on an emitter with %j', (options) => {
  it('patterns work, and handlers and @OnEvent get each event once', async () => {
    const handler = recorder(OnKeyChanged(['a.*', 'b:<id>']));
    const listener = recorder(OnEvent('keyspace.rename_to'));
    await start([handler, listener], options);
    await server.call('MSET', 'a.b.c', 1, 'ab', 1, 'b:*', 1, 'b:1:2', 1);
    await server.call('RENAME', 'ab', 'b:last');
    await listener.received(1);
    expect(handler.keys()).toEqual(['a.b.c', 'b:*', 'b:last']);
    expect(listener.events).toMatchObject([{ type: 'rename_to', key: 'b:last', db: 0 }]);
  });

  it('on() and once() before boot count as handlers for all keys', async () => {
    const { app, emitter } = await compile([], options);
    const heard = [];
    emitter.once('keyspace.set', ({ key }) => heard.push(`once ${key}`));
    emitter.on('keyspace.lpush', ({ key }) => heard.push(`on ${key}`));
    await app.init();
    await server.call('MSET', 'a', 1, 'b', 1);
    for (const key of ['c', 'd']) await server.call('LPUSH', key, 1);
    await until(() => heard.includes('on d'));
    expect(heard).toEqual(['once a', 'on c', 'on d']);
  });

  it("the app's own emit reaches the handlers whose pattern matches", async () => {
    const handler = recorder(OnKeyExpired('order:<id>'));
    const { emitter } = await start([handler], options);
    for (const payload of [undefined, 'order:1', { key: 1 }, { key: 'cart:1' }]) {
      emitter.emit('keyspace.expired', payload);
    }
    emitter.emit('keyspace.expired', { key: 'order:2', db: 5 });
    emitter.emit('keyspace.del', { key: 'order:3' });
    emitter.emit('keyspace.expired', { key: 'order:4', db: undefined });
    expect(handler.events).toEqual([
      {
        type: 'expired',
        key: 'order:4',
        keyBuffer: Buffer.from('order:4'),
        db: 0,
        params: { id: '4' },
      },
    ]);
  });
});

it("@OnEvent('keyspace.expired') gets all keys, with Redis's own timing", async () => {
  const [expiries, sets] = [OnEvent('keyspace.expired'), OnKeySet()].map((on) => recorder(on));
  await start([expiries, sets]);
  await server.call('SET', 'any', 1, 'PX', 1);
  await sets.received(1);
  await server.call('DEBUG', 'SET-ACTIVE-EXPIRE', 1);
  await expiries.received(1);
  expect(expiries.keys()).toEqual(['any']);
  expect(await callsOf(server, 'pttl')).toBe(0);
});

it('listeners added after boot, onAny too, get the events that handlers want', async () => {
  const { emitter } = await start([recorder(OnKeySet('a:*'))]);
  const heard = [];
  emitter.onAny((name, { key }) => heard.push(`any ${String(name)} ${key}`));
  emitter.on('keyspace.set', ({ key }) => heard.push(`on ${key}`));
  await server.call('MSET', 'b:1', 1, 'a:1', 1);
  await until(() => heard.length > 0);
  expect(heard).toEqual(['any keyspace.set a:1', 'on a:1']);
});

describe('wildcards', () => {
  it.each(['keyspace.*', 'keyspace.**', ['keyspace', '*']].map((name) => [name]))(
    '@OnEvent(%j) gets all that the server sends',
    async (name) => {
      const listener = recorder(OnEvent(name));
      await start([listener], { wildcard: true });
      await server.call('SET', 'a', 1);
      await server.call('DEL', 'a');
      await listener.received(2);
      expect(listener.events.map(({ type }) => type)).toEqual(['set', 'del']);
    },
  );

  it('tell a listener the name of the event', async () => {
    const { app, emitter } = await compile([], { wildcard: true });
    const names = [];
    emitter.on('keyspace.*', function () {
      names.push(this.event);
    });
    await app.init();
    await server.call('SET', 'a', 1);
    await until(() => names.length > 0);
    expect(names).toEqual(['keyspace.set']);
  });

  it.each([{}, { wildcard: true, delimiter: ':' }])(
    'fail the boot on an emitter with %j, where they match nothing',
    async (options) => {
      await expect(start([recorder(OnEvent('keyspace.*'))], options)).rejects.toThrow(
        /Recorder.handle: "keyspace.\*" needs EventEmitterModule.forRoot\({ wildcard: true/,
      );
    },
  );
});

it('an @OnEvent with a list, which Nest takes for one name, fails the boot', async () => {
  await expect(start([recorder(OnEvent(['keyspace.expired', 'keyspace.del']))])).rejects.toThrow(
    'stack an @OnEvent for each',
  );
});

it('a misspelt @OnEvent fails the boot', async () => {
  await expect(start([recorder(OnEvent('keyspace.expird'))])).rejects.toThrow(
    'Recorder.handle: "keyspace.expird" is no event of Redis; use one such as "keyspace.expired"',
  );
});

it('handlers work without EventEmitterModule, and the boot says that @OnEvent needs it', async () => {
  const [handler, listener] = [OnKeySet(), OnEvent('keyspace.set')].map((on) => recorder(on));
  const providers = [handler, listener, recorder(OnEvent('user.new'))];
  const { logs } = await startApp({ connection: server.url }, providers);
  await server.call('SET', 'a', 1);
  await handler.received(1);
  expect(logs.filter(({ level }) => level === 'warn')).toMatchObject([
    {
      message:
        'Recorder.handle listens to "keyspace.set", which needs EventEmitterModule.forRoot()',
    },
  ]);
});

it('finds an emitter that is not global', async () => {
  const listener = recorder(OnEvent('keyspace.set'));
  @Module({
    imports: [EventEmitterModule.forRoot({ global: false })],
    providers: [listener.provider],
  })
  class Feature {}
  const { app } = await startApp({ connection: server.url }, [], { imports: [Feature] });
  const event = app.get(EventEmitter2).waitFor('keyspace.set');
  await server.call('SET', 'a', 1);
  expect(await event).toMatchObject([{ key: 'a' }]);
  expect(listener.keys()).toEqual(['a']);
});

describe('events$', () => {
  it('carries what handlers want', async () => {
    const { subscriber } = await start([recorder(OnKeySet('a:*'))]);
    const first = firstValueFrom(subscriber.events$);
    await server.call('MSET', 'b:1', 1, 'a:1', 1);
    expect(await first).toMatchObject({ type: 'set', key: 'a:1' });
  });

  it('carries all that the server sends to an observer from before boot, and completes', async () => {
    const { app, subscriber } = await compileApp({ connection: server.url });
    const seen = [];
    subscriber.events$.subscribe({
      next: ({ type }) => seen.push(type),
      complete: () => seen.push('complete'),
    });
    await app.init();
    await server.call('SET', 'a', 1, 'EX', 99);
    await until(() => seen.length === 2);
    await app.close();
    expect(seen).toEqual(['set', 'expire', 'complete']);
  });
});

it('emits each change of the status', async () => {
  const statuses = recorder(OnEvent('keyspace-notifications.status'));
  const { app } = await start([statuses, recorder(OnKeySet())]);
  await server.call('CLIENT', 'KILL', 'TYPE', 'pubsub');
  await statuses.received(3);
  await app.close();
  expect(statuses.events.map(({ state }) => state)).toEqual(['up', 'down', 'up', 'down']);
});
