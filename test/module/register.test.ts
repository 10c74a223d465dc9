import { OnEvent } from '@nestjs/event-emitter';
import { ExpiringKeys, KeyspaceSubscriber, OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { compileApp, recorder, startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

const onInit = (run) => ({
  provide: 'init',
  inject: [KeyspaceSubscriber, ExpiringKeys],
  useFactory: (subscriber, keys) => ({ onModuleInit: () => run(subscriber, keys) }),
});

describe('register()', () => {
  it('adds handlers from configuration, also after a write has connected', async () => {
    const calls = [];
    const init = onInit(async (subscriber, keys) => {
      await keys.set('early:1', '', { ttlMs: 60_000 });
      for (const tenant of ['acme', 'zeta']) {
        const decorator = OnKeyExpired(`${tenant}:<id>`, { durable: { group: tenant } });
        subscriber.register(`close-${tenant}`, decorator, ({ params }) =>
          calls.push([tenant, params.id]),
        );
      }
      await keys.set('zeta:1', '', { ttlMs: 60_000 });
      subscriber.register('audit', OnKeySet('acme:*'), ({ key }) => calls.push(['audit', key]));
    });
    const early = recorder(OnKeyExpired('early:*', { durable: { group: 'early' } }));
    const { keys, status } = await startApp({ connection: server.url }, [init, early]);
    await keys.set('acme:1', '', { ttlMs: 50 });
    await until(() => calls.length === 2);
    await keys.set('zeta:2', '', { ttlMs: 0 });
    await until(() => calls.length === 3);
    expect(calls).toEqual([
      ['audit', 'acme:1'],
      ['acme', '1'],
      ['zeta', '2'],
    ]);
    expect(status().queues.map(({ handler }) => handler)).toEqual(
      expect.arrayContaining(['audit', 'close-acme', 'close-zeta']),
    );
  });

  it('throws once onModuleInit is over, and says when to call it', async () => {
    const useFactory = (subscriber) => ({
      onApplicationBootstrap: () => subscriber.register('late', OnKeySet(), () => {}),
    });
    const late = { provide: 'late', inject: [KeyspaceSubscriber], useFactory };
    await expect(startApp({ connection: server.url }, [late])).rejects.toThrow(
      'KeyspaceSubscriber.register("late"): it is too late; call it in a constructor or in onModuleInit()',
    );
  });

  it('ignores a late call only if it repeats an earlier one exactly', async () => {
    const { app, subscriber } = await compileApp({ connection: server.url });
    const handlerFor = (tenant) => () => tenant;
    const handle = handlerFor('acme');
    subscriber.register('audit', OnKeySet('a:*', { concurrency: 2 }), handle);
    await app.init();

    const again = (concurrency, other) => () =>
      subscriber.register('audit', OnKeySet('a:*', { concurrency }), other);
    expect(again(2, handle)).not.toThrow();
    expect(again(3, handle)).toThrow('it is too late');
    expect(again(2, handlerFor('zeta'))).toThrow('it is too late');
  });

  it('refuses bad arguments with the fix', async () => {
    const { app, subscriber } = await compileApp({ connection: server.url });
    const handle = () => {};
    subscriber.register('taken', OnKeySet('a:<id'), handle);
    for (const [message, ...args] of [
      [
        /the name must be 1 to 200 printable characters; received "a\\nb"/,
        'a\nb',
        OnKeySet(),
        handle,
      ],
      [/the name must be .*; received undefined/],
      [/that name is taken/, 'taken', OnKeySet(), handle],
      [/the decorator must be one of this package/, 'a', OnKeySet, handle],
      [/the decorator must be one of this package/, 'a', OnEvent('keyspace.set'), handle],
      [/the decorator must be one of this package/, 'a', 'order:*', handle],
      [/the handler must be a function; received undefined/, 'a', OnKeySet()],
      [/names another connection; drop/, 'a', OnKeySet('*', { connection: 'cache' }), handle],
    ]) {
      expect(() => subscriber.register(...args)).toThrow(message);
    }
    await expect(app.init()).rejects.toThrow(/^taken: the pattern "a:<id"/);
  });
});

it("workers: 'plain' runs plain and gap handlers, and leaves groups to other instances", async () => {
  const handlers = () => [
    recorder(OnKeyExpired('order:*')),
    recorder(OnKeyExpired('order:*', { shared: { group: 'notify' } })),
    recorder(OnKeyExpired('order:*', { durable: { group: 'close' } })),
  ];
  const [inApi, inWorker] = [handlers(), handlers()];
  const api = await startApp({ connection: server.url, workers: 'plain' }, inApi);
  await api.keys.set('order:1', '', { ttlMs: 20 });
  await inApi[0].received(1);
  expect(
    api.logs.map(({ message }) => message).filter((line) => /^Mapped.*group/.test(line)),
  ).toEqual([]);

  await startApp({ connection: server.url }, inWorker);
  await api.keys.set('order:2', '', { ttlMs: 20 });
  await Promise.all([inApi[0].received(2), inWorker[1].received(1), inWorker[2].received(2)]);
  await api.app.close();
  expect(inApi.map(({ events }) => events.length)).toEqual([2, 0, 0]);
  expect(api.allGaps).toMatchObject([{ reason: 'startup' }]);
});
