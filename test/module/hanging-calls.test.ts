import { jest } from '@jest/globals';
import { OnEvent, EventEmitterModule } from '@nestjs/event-emitter';
import { Transport } from '@nestjs/microservices';
import { Observable } from 'rxjs';
import { OnKeyExpired, OnKeySet, OnKeyspaceGap } from '../../lib/index.js';
import { drained, keysOf, NOW, orders, place, startShop } from '../durable/shop.js';
import { compileApp, recorder, startApp } from '../support/app.js';
import { gate } from '../support/gate.js';
import { onCleanup, RedisServer, reservePort, until } from '../support/index.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

const never = () => new Promise(() => {});
const lines = ({ logs }, level) => logs.filter((l) => l.level === level).map((l) => l.message);
const setAll = (names) => server.call('MSET', ...names.flatMap((name) => [name, 1]));

describe('timeoutMs', () => {
  it.each([
    ['plain', {}],
    ['shared', { shared: { group: 'audit' } }],
  ])('frees the slots of a %s handler whose calls never end', async (_, options) => {
    const handler = recorder(OnKeySet('*', { ...options, timeoutMs: 50 }), never);
    const failures = recorder(OnEvent('keyspace-notifications.error'));
    const imports = [EventEmitterModule.forRoot()];
    await startApp({ connection: server.url }, [handler, failures], { imports });
    await setAll([...orders(20), 'order:0000']);

    await failures.received(21);
    expect(keysOf(handler.events)).toEqual(['order:0000', ...orders(20)]);
    expect(failures.events[0]).toMatchObject({
      handler: 'Recorder.handle',
      error: { message: 'The handler took longer than timeoutMs (50)' },
      isFinal: true,
    });
  });

  it('unsubscribes from what a plain handler has returned', async () => {
    const ended = [];
    const endless = ({ key }) => new Observable(() => () => void ended.push(key));
    const handler = recorder(OnKeySet('*', { timeoutMs: 20 }), endless);
    const { status } = await startApp({ connection: server.url }, [handler]);
    await setAll(['a']);
    await until(() => ended.length === 1);
    expect(status().counters.errors).toBe(1);
  });

  it('lets the next gap through', async () => {
    const gaps = recorder(OnKeyspaceGap({ timeoutMs: 20 }), never);
    await startApp({ connection: server.url }, [gaps]);
    await server.call('FLUSHDB');
    await gaps.received(2);
    expect(gaps.events.map(({ reason }) => reason)).toEqual(['startup', 'flush']);
  });

  it('beside `durable` is refused, with its right place', async () => {
    const handler = recorder(OnKeyExpired('a:*', { timeoutMs: 5, durable: { group: 'a' } }));
    await expect(startApp({ connection: server.url }, [handler])).rejects.toThrow(
      'timeoutMs belongs inside `durable`',
    );
  });
});

it('warns once of calls that hang, and is degraded while they hold all slots', async () => {
  const { opened, open } = gate();
  const shop = await startShop(server, { body: () => opened });
  await place(shop, orders(17), NOW);
  await shop.received(16);
  expect(shop.status().state).toBe('up');

  await until(() => shop.status().state === 'degraded', { timeoutMs: 50_000 });
  expect(shop.status().problems).toEqual([expect.stringMatching(/^Recorder.handle .* all 16/)]);
  expect(lines(shop, 'warn').filter((line) => line.includes('"order:'))).toEqual([
    expect.stringMatching(/^Recorder.handle has been running on "order:\d+" for over 30 s/),
  ]);
  open();
  await drained(shop);
  expect(shop.status().state).toBe('up');
});

it('gives back a call that a shutdown aborts, with no attempt spent', async () => {
  const body = ({ signal }) =>
    new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
  const settings = { attempts: 1, leaseMs: 600_000 };
  const leaving = await startShop(server, { ...settings, body, module: { shutdownTimeoutMs: 20 } });
  await place(leaving, ['order:1'], NOW);
  await leaving.received(1);
  await leaving.app.close();
  expect(lines(leaving, 'error')).toEqual([]);
  expect(lines(leaving, 'warn').at(-1)).toMatch(/Recorder.handle has 1 running .* given back/);

  const next = await startShop(server, settings);
  await drained(next);
  expect(next.events).toMatchObject([{ id: leaving.events[0].id, attempt: 1 }]);
});

it('warns a hybrid app that has only started its microservices', async () => {
  jest.useFakeTimers({ advanceTimers: true, doNotFake: ['nextTick', 'setImmediate'] });
  onCleanup(() => void jest.useRealTimers());
  const compiled = await compileApp({ connection: server.url }, [recorder(OnKeySet())]);
  const hybrid = compiled.app.createNestApplication();
  const reservation = await reservePort();
  onCleanup(() => reservation.release());
  const options = { host: server.host, port: reservation.port };
  hybrid.connectMicroservice({ transport: Transport.TCP, options });
  await hybrid.startAllMicroservices();
  onCleanup(() => hybrid.close());

  jest.advanceTimersByTime(15_000);
  expect(lines(compiled, 'warn')).toEqual([expect.stringContaining('app.init()')]);
});

it('stores and logs the plain fields of a thrown object, with the group and the id', async () => {
  const thrown = {
    statusCode: 502,
    error: 'Bad Gateway',
    accessToken: 's3cret',
    config: { headers: { authorization: 's3cret' } },
  };
  const shop = await startShop(server, { attempts: 1, body: () => Promise.reject(thrown) });
  await place(shop, ['order:1'], NOW);

  const { id, error } = await until(async () => (await shop.groups.deadLetters('orders')).items[0]);
  expect(error).toBe('{ statusCode: 502, error: "Bad Gateway" }');
  expect(lines(shop, 'error')).toEqual([
    `Recorder.handle failed on "order:1", group orders, id ${id}, attempt 1: ${JSON.stringify(error)}`,
  ]);
});

it('sets no timer for a negative time when the event loop stalls during a backlog', async () => {
  const timers = jest.spyOn(globalThis, 'setTimeout');
  onCleanup(() => timers.mockRestore());
  const stall = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  let calls = 0;
  const body = async () => ++calls % 500 === 0 && stall(300);
  const shop = await startShop(server, { body, concurrency: 2 });
  await place(shop, orders(3000), NOW);
  await drained(shop);
  expect(timers.mock.calls.filter(([, ms]) => ms < 0)).toEqual([]);
});
