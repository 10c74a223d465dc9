import { setImmediate as nextTurn } from 'node:timers/promises';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { OnKeyChanged, OnKeyDeleted, OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { gate } from '../support/gate.js';
import { fillKeys, RedisServer, until } from '../support/index.js';

const ERROR_EVENT = 'keyspace-notifications.error';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

async function start(...providers) {
  const imports = [EventEmitterModule.forRoot()];
  const started = await startApp({ connection: server.url }, providers, { imports });
  const errors = () => started.logs.filter(({ level }) => level === 'error');
  return { ...started, errors, emitter: started.app.get(EventEmitter2) };
}

const setAll = (...keys) => server.call('MSET', ...keys.flatMap((key) => [key, 'the value']));
const throwing = (error) => () => {
  throw error;
};

describe('slow handlers', () => {
  it("see one key's events in order, one at a time, across stacked decorators", async () => {
    const { opened, open } = gate();
    const slow = recorder([OnKeySet(), OnKeyDeleted()], () => opened);
    await start(slow);
    await setAll('a');
    await server.call('DEL', 'a');
    await setAll('a', 'b');
    await until(() => slow.keys().includes('b'));
    expect(slow.keys()).toEqual(['a', 'b']);
    open();
    await slow.received(4);
    expect(slow.events.slice(2)).toMatchObject([{ type: 'del' }, { type: 'set' }]);
  });

  it.each([
    [undefined, 16],
    [3, 3],
  ])('with `concurrency` %s run %i calls at once, and hold up no other', async (limit, running) => {
    const { opened, open } = gate();
    const slow = recorder(OnKeySet('*', { concurrency: limit }), () => opened);
    const quick = recorder(OnKeySet());
    const { status } = await start(
      slow,
      recorder(OnEvent('keyspace.set'), () => opened),
      quick,
    );
    await fillKeys(server.admin, 20);
    await quick.received(20);
    const [queue] = status().queues;
    expect(queue).toEqual({ handler: 'Recorder.handle', running, waiting: 20 - running });
    open();
    await slow.received(20);
    expect(slow.keys()).toEqual(quick.keys());
  });

  it('keep to the limit when 50,000 keys are due at once', async () => {
    let [running, most] = [0, 0];
    const { opened, open } = gate();
    const slow = recorder(OnKeyExpired('order:*', { concurrency: 8 }), async () => {
      most = Math.max(most, ++running);
      await opened;
      await nextTurn();
      running--;
    });
    await server.call('CONFIG', 'SET', 'notify-keyspace-events', 'Kgx');
    const { status, gaps } = await start(slow);
    await fillKeys(server.admin, 50_000, { prefix: 'order:', ttlMs: 1 });
    await until(() => status().counters.events === 50_000, { timeoutMs: 25_000 });
    open();
    await slow.received(50_000, { timeoutMs: 25_000 });
    expect([most, new Set(slow.keys()).size, gaps()]).toEqual([8, 50_000, []]);
  });

  it('lose events past the memory budget, which is counted and reported', async () => {
    const { opened, open } = gate();
    const slow = recorder(OnKeySet('*', { concurrency: 1 }), () => opened);
    const options = { connection: server.url, memoryBudgetBytes: 256_000 };
    const imports = [EventEmitterModule.forRoot()];
    const { app, status, gaps } = await startApp(options, [slow], { imports });
    const emitter = app.get(EventEmitter2);
    const [key, keyBuffer] = ['k', Buffer.alloc(50_000, 'k')];
    emitter.emit('keyspace.set', { key });
    for (let count = 0; count < 3; count++) emitter.emit('keyspace.set', { key, keyBuffer });
    expect(status()).toMatchObject({ state: 'degraded', counters: { dropped: 1 } });
    open();
    await slow.received(3);
    await until(() => gaps().length > 0);
    expect([status().state, gaps()]).toMatchObject(['up', [{ reason: 'overflow' }]]);
  });
});

describe('failures', () => {
  const error = new Error('Out of stock');

  it.each([
    ['throws', throwing(error)],
    ['rejects', () => Promise.reject(error)],
  ])('a handler that %s is logged and emitted, and affects no other', async (_, body) => {
    const [failing, other] = [recorder(OnKeySet(), body), recorder(OnKeySet())];
    const failures = recorder(OnEvent(ERROR_EVENT));
    const { errors, status } = await start(failing, other, failures);
    await setAll('a', 'a');
    await failures.received(2);
    expect(other.keys()).toEqual(['a', 'a']);
    expect(failures.events[0]).toEqual({
      handler: 'Recorder.handle',
      error,
      event: other.events[0],
      isFinal: true,
    });
    expect(errors()[0]).toEqual({
      level: 'error',
      message: 'Recorder.handle failed on "a": "Out of stock"',
      stack: error.stack,
    });
    expect(status()).toMatchObject({ state: 'up', counters: { events: 2, errors: 2 } });
  });

  it('anything may be thrown, and no key can forge a log line', async () => {
    const unreadable = new Proxy({}, { get: throwing(error) });
    const thrown = [undefined, null, 'text', Symbol('s'), Object.create(null), unreadable];
    const { errors } = await start(...thrown.map((value) => recorder(OnKeySet(), throwing(value))));
    await setAll('a\nERROR');
    await until(() => errors().length === thrown.length);
    expect(errors().map(({ message }) => message)).toEqual(
      ['undefined', 'null', 'text', 'Symbol(s)', 'an object', 'an object'].map(
        (shown) => `Recorder.handle failed on "a\\nERROR": "${shown}"`,
      ),
    );
  });

  it('a failing listener keeps the event from no other', async () => {
    const handler = recorder(OnKeySet());
    const loud = recorder(OnEvent('keyspace.set', { suppressErrors: false }), throwing(error));
    const failures = recorder(OnEvent(ERROR_EVENT));
    const { emitter } = await start(handler, loud, failures);
    const heard = [];
    emitter.prependListener('keyspace.set', throwing(error));
    emitter.on('keyspace.set', ({ key }) => heard.push(key));
    await setAll('a');
    await failures.received(2);
    expect([handler.keys(), heard]).toEqual([['a'], ['a']]);
    const failure = { handler: 'keyspace.set', error, event: handler.events[0], isFinal: true };
    expect(failures.events).toEqual([failure, failure]);
  });

  it('a failing listener of errors starts no loop', async () => {
    const { emitter, errors } = await start(recorder(OnKeySet()));
    emitter.onAny(throwing(error));
    await setAll('a');
    await until(() => errors().length > 0);
    expect(errors().map(({ message }) => message.split(' ')[0])).toEqual([
      'keyspace.set',
      ERROR_EVENT,
    ]);
  });
});

describe('malformed messages', () => {
  it.each([
    ['a handler of one event', OnKeySet('a*'), ['', 'two words', '\0', 'x'.repeat(99), 'nonsense']],
    ['a handler of any change', OnKeyChanged('a*'), ['', 'two words', Buffer.from([0xff])]],
  ])('are counted and kept from %s', async (_, decorator, payloads) => {
    const handler = recorder(decorator);
    const { status, gaps } = await start(handler);
    for (const payload of payloads) await server.call('PUBLISH', '__keyspace@0__:a1', payload);
    await server.call('PUBLISH', '__keyspace-notifications__', 'nonsense');
    await setAll('a2');
    await handler.received(1);
    expect([handler.keys(), gaps()]).toEqual([['a2'], []]);
    expect(status()).toMatchObject({ state: 'up', counters: { malformed: payloads.length } });
  });
});
