import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { defer } from 'rxjs';
import { OnKeyExpired, OnKeySet, OnKeyspaceGap } from '../../lib/index.js';
import { compileApp, recorder, startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import { runApp } from './run-app.js';

const storage = new AsyncLocalStorage<string>();
afterAll(() => storage.disable());

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

it('runs no handler as the tenant of a request, with nestjs-cls over HTTP', async () => {
  expect(await runApp('tenant-app.js', server.url)).toEqual({
    requests: Array.from({ length: 20 }, (_, id) => `tenant-${id}`),
    order: Array(20).fill(null),
    cart: Array(20).fill(null),
  });
});

it('runs no handler with the values of a request or of the boot, with cls-hooked', async () => {
  const none = [null, null, null];
  expect(await runApp('cls-hooked-app.js', server.url)).toEqual({ durable: none, plain: none });
});

it("gives no kind of call the store of the boot, or another call's `enterWith`", async () => {
  const seen = {};
  const look = (kind) => () => {
    (seen[kind] ??= []).push(storage.getStore());
    storage.enterWith(kind);
  };
  const fail = () => {
    look('failing')();
    throw new Error('No');
  };
  const providers = [
    recorder(OnKeySet('order:*'), look('plain')),
    recorder(OnKeySet('order:*', { concurrency: 1 }), async () => look('queued')()),
    recorder(OnKeySet('order:*'), fail),
    recorder(OnKeyExpired('order:*', { durable: { group: 'close' } }), look('durable')),
    recorder(OnKeyspaceGap(), look('gap')),
    recorder(OnEvent('keyspace.set'), look('listener')),
    recorder(OnEvent('keyspace-notifications.error'), look('error')),
    recorder(OnEvent('keyspace-notifications.status'), look('status')),
  ];
  await storage.run('boot', async () => {
    const imports = [EventEmitterModule.forRoot()];
    const { app, subscriber } = await compileApp({ connection: server.url }, providers, {
      imports,
    });
    for (const kind of ['observer', 'second observer']) {
      subscriber.events$.subscribe({ next: look(kind), complete: look(kind) });
    }
    await app.init();
    await server.call('MSET', 'order:1', '', 'order:2', '', 'order:3', '');
    for (const id of [1, 2, 3]) await server.call('PEXPIRE', `order:${id}`, 300);
    await until(() => seen['durable']?.length === 3);
    await app.close();
    expect(storage.getStore()).toBe('boot');
  });
  expect(Object.keys(seen)).toHaveLength(10);
  expect(Object.values(seen).flat().filter(Boolean)).toEqual([]);
});

it.each([
  ['an Observable', (work) => defer(async () => work())],
  ['a promised Observable', async (work) => defer(async () => work())],
  // oxlint-disable-next-line unicorn/no-thenable
  ['a lazy query', (work) => ({ then: (resolve) => resolve(work()) })],
])('starts %s in the context of the call that returned it', async (_, lazily) => {
  const seen = [];
  const handler = recorder(OnKeySet(), ({ key }) => {
    storage.enterWith(key);
    return lazily(() => seen.push(storage.getStore()));
  });
  const imports = [EventEmitterModule.forRoot()];
  const { app } = await startApp({ connection: server.url }, [handler], { imports });
  storage.run('request', () => {
    for (const key of ['a', 'b']) app.get(EventEmitter2).emit('keyspace.set', { key });
  });
  await until(() => seen.length === 2);
  expect(seen).toEqual(['a', 'b']);
});
