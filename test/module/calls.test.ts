import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { defer, EMPTY, finalize, NEVER, of, throwError } from 'rxjs';
import * as v from 'valibot';
import { z } from 'zod';
import { OnKeyExpired, OnKeySet, OnKeyspaceGap, UnrecoverableError } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { gate } from '../support/gate.js';
import { onCleanup, RedisServer, until } from '../support/index.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

async function start(providers, options = {}) {
  const imports = [EventEmitterModule.forRoot()];
  const started = await startApp({ connection: server.url, ...options }, providers, { imports });
  const failures = [];
  started.app.get(EventEmitter2).on('keyspace-notifications.error', (one) => failures.push(one));
  const counted = (state, count = 1) =>
    until(async () => (await started.groups.stats('close'))[state] === count);
  return { ...started, failures, counted };
}

const durable = (options, body?) =>
  recorder(OnKeyExpired('order:*', { durable: { group: 'close', ...options } }), body);

describe('a returned Observable', () => {
  it('is run, and acknowledges the expiry only when it completes', async () => {
    const [subscribed, { opened, open }] = [gate(), gate()];
    const work = defer(() => (subscribed.open(), opened));
    const { keys, counted, failures } = await start([durable({}, () => work)]);
    await keys.set('order:1', '', { ttlMs: 0 });
    await subscribed.opened;
    await counted('running');
    open();
    await counted('running', 0);
    expect(failures).toEqual([]);
  });

  it.each([
    ['a plain handler', OnKeySet('a'), (source) => source],
    ['an async handler', OnKeySet('a'), async (source) => source],
    ['a listener', OnEvent('keyspace.set'), (source) => source],
  ])('of %s fails the call with its error, and may be empty', async (_, decorator, give) => {
    const error = new Error('502');
    const sources = [EMPTY, of(1, 2), throwError(() => error)];
    const { failures } = await start([recorder(decorator, () => give(sources.shift()))]);
    for (let times = 0; times < 3; times++) await server.call('SET', 'a', 1);
    await until(() => failures.length > 0);
    expect([sources, failures.map((failure) => failure.error)]).toEqual([[], [error]]);
  });

  it('is unsubscribed at timeoutMs, and does not count as done', async () => {
    const ended = gate();
    const orders = durable({ timeoutMs: 50, attempts: 1 }, () => NEVER.pipe(finalize(ended.open)));
    const { keys, counted } = await start([orders]);
    await keys.set('order:1', '', { ttlMs: 0 });
    await ended.opened;
    expect(await counted('dead')).toBe(true);
  });

  it('of a plain handler is unsubscribed when shutdown stops waiting', async () => {
    let isEnded = false;
    const stuck = recorder(OnKeySet(), () => NEVER.pipe(finalize(() => (isEnded = true))));
    const { app } = await start([stuck], { shutdownTimeoutMs: 20 });
    await server.call('SET', 'a', 1);
    await stuck.received(1);
    expect(isEnded).toBe(false);
    await app.close();
    expect(isEnded).toBe(true);
  });
});

describe('around', () => {
  it('wraps each kind of handler, whose work runs in the context that it sets', async () => {
    const storage = new AsyncLocalStorage();
    onCleanup(() => storage.disable());
    const results = [];
    const around = async ({ handler, event }, next) => {
      const label = `${handler} ${event.type ?? event.reason}`;
      results.push(await storage.run(label, next));
    };
    const { keys } = await start(
      [
        recorder(OnKeySet('order:*'), () => storage.getStore()),
        recorder(OnKeySet('order:*', { shared: { group: 'one' } }), async () => storage.getStore()),
        durable({}, () => defer(() => of(storage.getStore()))),
        recorder(OnKeyspaceGap(), () => storage.getStore()),
      ],
      { around },
    );
    await keys.set('order:1', '', { ttlMs: 50 });
    await until(() => results.filter(Boolean).length === 4);
    expect(results.filter(Boolean).sort((a, b) => a.localeCompare(b))).toEqual(
      ['expired', 'set', 'set', 'startup'].map((what) => `Recorder.handle ${what}`),
    );
  });

  it("gives the call's outcome, whatever the handler does", async () => {
    const orders = durable({ attempts: 1 }, ({ key }) => {
      if (key === 'order:forgiven') throw new Error('From the handler');
    });
    const around = async ({ event }, next) => {
      if (event.key === 'order:skipped') return;
      await next().catch(() => undefined);
      if (event.key === 'order:refused') throw new Error('From around');
    };
    const { keys, groups, failures } = await start([orders], { around });
    for (const id of ['skipped', 'forgiven', 'refused']) {
      await keys.set(`order:${id}`, '', { ttlMs: 0 });
    }
    await until(async () => {
      const { scheduled, due, running, dead } = await groups.stats('close');
      return scheduled + due + running === 0 && dead === 1;
    });
    expect(orders.keys().sort((a, b) => a.localeCompare(b))).toEqual([
      'order:forgiven',
      'order:refused',
    ]);
    expect(failures).toMatchObject([
      { handler: 'Recorder.handle', error: { message: 'From around' } },
    ]);
  });
});

describe('schema', () => {
  const Order = z.object({ total: z.coerce.number(), card: z.enum(['visa']) });
  const bare = { '~standard': { validate: (message) => ({ issues: [{ message }] }) } };
  const UNFIT = 'The value does not fit the schema';

  it.each([
    ['zod', Order],
    ['an async one of zod', Order.refine(async () => true)],
    ['valibot', v.object({ total: v.pipe(v.string(), v.transform(Number)), card: v.string() })],
  ])("of %s gives a string's JSON and a hash's fields as data", async (_, schema) => {
    const orders = durable({ schema });
    const inAround = [];
    const around = ({ event }, next) => (event.id && inAround.push(event.data), next());
    const { keys, counted } = await start([orders], { around });
    await server.call('HSET', 'order:hash', 'total', '7', 'card', 'visa');
    await server.call('EXPIRE', 'order:hash', 3600);
    await counted('scheduled');
    await server.call('PEXPIRE', 'order:hash', 200);
    await keys.set('order:text', '{"total":"7","card":"visa","more":1}', { ttlMs: 0 });
    await orders.received(2);
    const both = Array(2).fill({ total: 7, card: 'visa' });
    expect([orders.events.map(({ data }) => data), inAround]).toEqual([both, both]);
  });

  it.each([
    ['{"total":1,"card":"SECRET"}', {}, `${UNFIT} at "card": expected values ["visa"]`],
    [
      '{"total":"SECRET"}',
      {},
      `${UNFIT} at "total": expected number; at "card": expected values ["visa"]`,
    ],
    ['"SECRET"', { schema: z.email() }, `${UNFIT}: expected format "email"`],
    ['"SECRET"', { schema: z.string().max(2) }, `${UNFIT}: expected maximum 2`],
    ['"SECRET"', { schema: v.pipe(v.string(), v.email()) }, `${UNFIT}: expected type "email"`],
    ['"SECRET"', { schema: bare }, UNFIT],
    ['"SECRET"', { schema: v.number() }, `${UNFIT}: expected number`],
    ['SECRET', {}, 'The schema needs JSON, and the value is other text'],
  ])('refuses %s for good, and does not quote it', async (value, options, message) => {
    const orders = durable({ schema: Order, ...options });
    const inAround = [];
    const around = (_, next) =>
      next().catch((error) => (inAround.push(error), Promise.reject(error)));
    const { keys, failures, logs } = await start([orders], { around });
    await keys.set('order:1', value, { ttlMs: 0 });
    const { error } = await until(() => failures[0]);
    expect(error).toBeInstanceOf(UnrecoverableError);
    expect([error.message, error.cause, inAround[0]]).toEqual([message, undefined, error]);
    expect([orders.events, JSON.stringify(logs).includes('SECRET')]).toEqual([[], false]);
  });

  it('refuses an absent value, unless the schema allows that', async () => {
    const [strict, lenient] = [
      durable({ schema: Order }),
      durable({ group: 'lenient', schema: Order.optional() }),
    ];
    const { failures } = await start([strict, lenient]);
    await server.call('LPUSH', 'order:list', 1);
    await server.call('PEXPIRE', 'order:list', 200);
    await until(() => failures.length > 0 && lenient.events.length > 0);
    expect(failures[0].error.message).toBe('The schema needs a value; none is known');
    expect([strict.events, lenient.events[0].data]).toEqual([[], undefined]);
  });
});

describe('failure logs', () => {
  it('are bounded for each handler, while events and counts stay exact', async () => {
    const fail = () => Promise.reject(new Error('The database is down'));
    const [flood, rare] = [recorder(OnKeySet('a:*'), fail), recorder(OnKeySet('b'), fail)];
    Object.defineProperty(rare.provider, 'name', { value: 'Rare' });
    const { app, failures, logs, status } = await start([flood, rare]);
    await server.call('MSET', ...Array.from({ length: 2000 }, (_, id) => [`a:${id}`, 1]).flat());
    await until(() => failures.length === 2000);
    await server.call('SET', 'b', 1);
    await until(() => failures.length === 2001);
    await app.close();
    const lines = logs.filter(({ level }) => level === 'error').map(({ message }) => message);
    expect(lines.slice(9)).toEqual([
      'Recorder.handle failed on "a:9": "The database is down"',
      'Rare.handle failed on "b": "The database is down"',
      'Recorder.handle failed 1990 more times within 10 s (1990 with no retry to follow), last on "a:1999": "The database is down"',
    ]);
    expect(status().counters.errors).toBe(2001);
  });

  it('sum up while the app runs, and then log in full again', async () => {
    const fail = () => Promise.reject(new Error('No'));
    const { keys, logs, counted } = await start([durable({ attempts: 2, backoffMs: 1 }, fail)]);
    const lines = () => logs.filter(({ level }) => level === 'error').map(({ message }) => message);
    for (let id = 1; id <= 6; id++) {
      await keys.set(`order:${id}`, '', { ttlMs: 0 });
      await counted('dead', id);
    }

    await until(() => lines().length > 10, { timeoutMs: 30_000 });
    await keys.set('order:7', '', { ttlMs: 0 });
    await counted('dead', 7);
    expect(lines().slice(10, 12)).toEqual([
      expect.stringMatching(
        /failed 2 more times within \d+ s \(1 with no retry to follow\), last on "order:6", .*attempt 2: "No"$/,
      ),
      expect.stringMatching(/failed on "order:7", .*attempt 1: "No"$/),
    ]);
  });
});
