import { OnEvent } from '@nestjs/event-emitter';
import { z } from 'zod';
import {
  KeyspaceSubscriber,
  OnKeyChanged,
  OnKeyDeleted,
  OnKeyEvent,
  OnKeyExpired,
  OnKeySet,
  RetryLater,
  UnrecoverableError,
} from '../../lib/index.js';
import { recorder } from '../support/app.js';
import { until } from '../support/index.js';
import { durable, fail, has, HOUR, HOUR_MS, NOW } from './handlers.js';
import { describeWorlds } from './worlds.js';

describeWorlds(['memory', 'standalone'], (start) => {
  test('an expiry reaches the handlers that match it, once each', async () => {
    const orders = recorder(OnKeyExpired(['order:<id>', 'order:*']));
    const listener = recorder(OnEvent('keyspace.expired'));
    const world = await start([orders, listener]);

    for (const key of ['coupon:1', 'keyspace:own', 'order:é']) await world.expire(key);
    await world.reach(() => orders.events.length > 0 && listener.events.length > 1);

    const keyBuffer = Buffer.from('order:é');
    expect(orders.events).toEqual([
      { type: 'expired', key: 'order:é', keyBuffer, db: 0, params: { id: 'é' } },
    ]);
    expect(listener.keys()).toEqual(['coupon:1', 'order:é']);
  });

  test('events are routed by name and database', async () => {
    const hashes = recorder(OnKeyEvent('hset', 'cart:*', { db: 2 }));
    const world = await start([hashes]);

    await world.hset('cart:other-db', 0);
    await world.hset('user:1', 2);
    await world.hset('cart:1', 2);
    await world.reach(() => hashes.events.length > 0);

    expect(hashes.events).toMatchObject([{ type: 'hset', key: 'cart:1', db: 2 }]);
  });

  test('boot is reported as a gap, and the state is up', async () => {
    const world = await start([recorder(OnKeyExpired())]);
    await world.reach(() => world.allGaps.length > 0);

    expect(world.allGaps).toMatchObject([{ reason: 'startup', from: new Date(0) }]);
    expect(world.status()).toMatchObject({ state: 'up', problems: [] });
  });

  test('a wrong decorator fails the boot', async () => {
    await expect(start([recorder(OnKeySet('a:*', { concurrency: 0 }))])).rejects.toThrow(
      'Recorder.handle: concurrency must be',
    );
  });

  test('a handler that throws is reported, and stops no other', async () => {
    const [bad, good] = [recorder(OnKeyExpired(), fail), recorder(OnKeyExpired())];
    const world = await start([bad, good]);

    await world.expire('a');
    await world.reach(() => good.events.length > 0);

    expect(world.errors()).toMatchObject([
      { handler: 'Recorder.handle', error: { message: 'no luck' }, event: { key: 'a' } },
    ]);
  });

  test.each([['text'], [{ item: 'tea' }]])("another client's key brings %j", async (value) => {
    const orders = durable();
    const world = await start([orders]);

    await world.expire('order:1', value);
    await world.reach(() => orders.events.length > 0);

    expect(orders.events).toMatchObject([{ type: 'expired', params: { id: '1' }, attempt: 1 }]);
    expect(orders.events[0].value).toEqual(value);
    expect(orders.events[0].signal.aborted).toBe(false);
  });

  test('a key that was set reaches each group, with the value if it wants one', async () => {
    const [orders, audit] = [durable(), durable({ group: 'audit', value: false })];
    const world = await start([orders, audit]);
    const at = new Date(Date.now() + 50);

    await world.keys.set('order:1', 'tea', { at });
    await world.pass(50);
    await world.reach(() => orders.events.length > 0 && audit.events.length > 0);

    expect(orders.events).toMatchObject([{ key: 'order:1', value: 'tea', expiredAt: at }]);
    expect(audit.events).toMatchObject([{ key: 'order:1', value: undefined }]);
    expect(await world.groups.list()).toEqual(['audit', 'orders']);
  });

  test('a deadline can be moved or cancelled until it has passed', async () => {
    const orders = durable();
    const { keys, groups, ...world } = await start([orders]);
    for (const id of ['cancelled', 'moved', 'waiting']) await keys.set(`order:${id}`, id, HOUR);

    expect(await keys.cancel('order:cancelled')).toBe(true);
    expect(await groups.stats('orders')).toMatchObject({
      scheduled: 2,
      due: 0,
      running: 0,
      dead: 0,
    });
    expect(await keys.expire('order:moved', { ttlMs: 20 })).toBe(true);
    await world.pass(20);
    await world.reach(() => orders.events.length > 0);

    expect(orders.events).toMatchObject([{ key: 'order:moved', value: 'moved' }]);
    for (const key of ['order:cancelled', 'order:moved', 'order:unknown']) {
      expect([await keys.cancel(key), await keys.expire(key, HOUR)]).toEqual([false, false]);
    }
  });

  test('a deadline in the past fires at once, and a new set() does not merge it', async () => {
    const orders = durable();
    const world = await start([orders]);

    await world.keys.set('order:1', 'first', { at: new Date(1000) });
    await world.keys.set('order:1', 'second', { ttlMs: 0 });
    await world.reach(() => orders.events.length > 1);

    expect(new Set(orders.events.map(({ value }) => value))).toEqual(new Set(['first', 'second']));
    expect(orders.events[0].id).not.toBe(orders.events[1].id);
  });

  test('ExpiringKeys causes the events of its commands', async () => {
    const all = recorder(OnKeyEvent(['set', 'expire', 'del', 'expired']));
    const world = await start([durable(), all]);

    await world.keys.set('order:1', 'tea', HOUR);
    await world.keys.cancel('order:1');
    await world.keys.set('order:1', 'tea', HOUR);
    await world.keys.expire('order:1', { ttlMs: 300 });
    await world.pass(300);
    await world.reach(() => all.events.length >= 7);

    const types = all.events.map(({ type }) => type);
    expect(types).toEqual(['set', 'expire', 'del', 'set', 'expire', 'expire', 'expired']);
  });

  test('bad calls are refused with the same codes', async () => {
    const { keys, groups } = await start([durable()]);
    const codeOf = (call) => call.catch(({ code }) => code);

    expect(await codeOf(keys.set('coupon:1', '', HOUR))).toBe('NO_GROUP');
    expect(await codeOf(keys.cancel('coupon:1'))).toBe('NO_GROUP');
    expect(await codeOf(keys.set('order:1', '', { ttlMs: -1 }))).toBe('INVALID_INPUT');
    expect(await codeOf(groups.stats('unknown'))).toBe('NO_GROUP');
    expect(await codeOf(groups.deadLetters('orders', { cursor: 'x' }))).toBe('INVALID_INPUT');
    await expect(groups.remove('orders')).rejects.toThrow('has a worker');
    expect(await groups.remove('unknown')).toBe(false);
  });

  test('failures are retried under one id, then dead until replayed or discarded', async () => {
    let isBroken = true;
    const orders = durable({ attempts: 2, backoffMs: 10 }, () => isBroken && fail());
    const { keys, groups, ...world } = await start([orders]);

    for (const id of [1, 2, 3]) await keys.set(`order:${id}`, `v${id}`, { ttlMs: 0 });
    await world.pass(20);
    await world.reach(async () => (await groups.stats('orders')).dead === 3);

    const first = await groups.deadLetters('orders', { limit: 2 });
    const last = await groups.deadLetters('orders', { cursor: first.cursor });
    expect([first.items.length, last.items.length, last.cursor]).toEqual([2, 1, undefined]);
    const letter = [...first.items, ...last.items].find(({ key }) => key === 'order:1');
    expect(letter).toMatchObject({ value: 'v1', attempts: 2, error: 'no luck' });

    isBroken = false;
    expect(await groups.replay('orders', letter.id)).toBe(1);
    await world.reach(() => orders.events.length === 7);
    const calls = orders.events.filter(({ id }) => id === letter.id);
    expect(calls.map(({ attempt }) => attempt)).toEqual([1, 2, 1]);
    expect(await groups.discard('orders')).toBe(2);
    expect(world.errors()).toHaveLength(6);
  });

  test('a call that takes too long is aborted and counts as failed', async () => {
    const orders = durable({ attempts: 1, timeoutMs: 20 }, () => new Promise(() => {}));
    const { keys, groups, reach } = await start([orders]);

    await keys.set('order:1', '', { ttlMs: 0 });
    await reach(async () => (await groups.stats('orders')).dead === 1);

    expect(orders.events[0].signal.aborted).toBe(true);
    expect((await groups.deadLetters('orders')).items[0].error).toContain('timeoutMs (20)');
  });

  test('a group keeps to its concurrency', async () => {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    const options = { concurrency: 2, durable: { group: 'orders' } };
    const orders = recorder(OnKeyExpired('order:*', options), () => held);
    const { keys, groups, reach } = await start([orders]);

    for (const id of [1, 2, 3]) await keys.set(`order:${id}`, '', { ttlMs: 0 });
    await orders.received(2);
    const stats = await until(async () => {
      const read = await groups.stats('orders');
      return read.scheduled === 0 && read;
    });
    expect(stats).toMatchObject({ scheduled: 0, due: 1, running: 2, dead: 0 });

    release();
    await reach(() => orders.events.length === 3);
  });

  test('with workers: false, keys are written and no handler runs', async () => {
    const handlers = [durable(), recorder([OnKeyChanged(), OnKeyDeleted()])];
    const { keys, groups, reach } = await start(handlers, { workers: false });

    await keys.set('order:1', '', { ttlMs: 0 });
    await reach(async () => (await groups.stats('orders')).due === 1);

    expect(handlers.flatMap(({ events }) => events)).toEqual([]);
  });

  test("with workers: 'plain', plain handlers run and groups do not", async () => {
    const [orders, plain] = [durable(), recorder(OnKeySet())];
    const { keys, groups, reach } = await start([orders, plain], { workers: 'plain' });

    await keys.set('order:1', '', NOW);
    await reach(async () => plain.events.length === 1 && has(groups, 'orders', { due: 1 }));

    expect(orders.events).toEqual([]);
  });

  test("a shared handler is called once, and not with workers: 'plain'", async () => {
    const shared = () => recorder(OnKeyExpired('order:*', { shared: { group: 'warm' } }));
    const [running, idle, plain] = [shared(), shared(), recorder(OnKeyExpired())];
    const api = await start([idle, plain], { workers: 'plain' });
    await api.expire('order:1');
    await api.reach(() => plain.events.length === 1);
    const worker = await start([running]);

    for (const id of [2, 3]) await worker.expire(`order:${id}`);
    await worker.reach(() => running.events.length >= 2);

    expect([running.keys(), idle.keys()]).toEqual([['order:2', 'order:3'], []]);
  });

  test('a registered handler is a group like any other, and around() wraps it', async () => {
    const seen = [];
    const register = (subscriber) => ({
      onModuleInit() {
        const decorator = OnKeyExpired('order:<id>', { durable: { group: 'acme', attempts: 1 } });
        subscriber.register('close-acme', decorator, fail);
      },
    });
    const around = async ({ handler, event }, next) => {
      if (event.key) seen.push(`${handler} ${event.key}`);
      await next().catch((error) => event.key === 'order:2' && Promise.reject(error));
    };
    const provider = { provide: 'tenants', inject: [KeyspaceSubscriber], useFactory: register };
    const { keys, groups, reach } = await start([provider], { around });

    for (const id of [1, 2]) await keys.set(`order:${id}`, '', NOW);
    await reach(() => has(groups, 'acme', { dead: 1 }));

    expect(new Set(seen)).toEqual(new Set(['close-acme order:1', 'close-acme order:2']));
    expect((await groups.deadLetters('acme')).items).toMatchObject([{ key: 'order:2' }]);
  });

  test('UnrecoverableError makes a dead letter at once, and isFinal says so', async () => {
    const orders = durable({ attempts: 2, backoffMs: 10 }, ({ key }) => {
      throw key === 'order:bad' ? new UnrecoverableError('never') : new Error('not now');
    });
    const { keys, groups, ...world } = await start([orders]);

    for (const id of ['bad', 'unlucky']) await keys.set(`order:${id}`, '', NOW);
    await world.pass(20);
    await world.reach(() => has(groups, 'orders', { dead: 2 }));

    const finals = (key) => world.errors().flatMap((e) => (e.event.key === key ? e.isFinal : []));
    expect([finals('order:bad'), finals('order:unlucky')]).toEqual([[true], [false, true]]);
    const { items } = await groups.entries('orders', { key: 'order:bad' });
    expect(items).toMatchObject([{ state: 'dead', attempts: 1, error: 'never' }]);
  });

  test('RetryLater comes back after its time, spends no attempt and is no failure', async () => {
    const delays = [0, 100, HOUR_MS];
    const times = [];
    const orders = durable({ attempts: 1 }, async () => {
      times.push(await world.now());
      throw new RetryLater(delays.shift());
    });
    const { keys, groups, ...world } = await start([orders]);

    await keys.set('order:1', '', NOW);
    await world.pass(101);
    await world.reach(async () => delays.length === 0 && has(groups, 'orders', { retrying: 1 }));

    expect(orders.events.map(({ attempt }) => attempt)).toEqual([1, 1, 1]);
    expect(times[2] - times[1]).toBeGreaterThanOrEqual(100);
    const [entry] = (await groups.entries('orders')).items;
    expect(entry).toMatchObject({ state: 'retrying', attempts: 0, error: undefined });
    expect(entry.nextAt - times[2]).toBeGreaterThanOrEqual(HOUR_MS);
    expect(world.errors()).toEqual([]);
  });

  test.each([3, 5000])('%i bytes that are no text arrive exactly', async (length) => {
    const bytes = Buffer.alloc(length, 0xff);
    const seen = [];
    const orders = durable({ attempts: 2, backoffMs: 0 }, ({ value, valueBuffer }) => {
      seen.push([value, Buffer.from(valueBuffer)]);
      valueBuffer.fill(0);
      fail();
    });
    const { keys, groups, reach } = await start([orders]);

    const reused = Buffer.from(bytes);
    const written = keys.set('order:1', reused, HOUR);
    reused.fill(1);
    await written;
    expect(await keys.get('order:1')).toMatchObject({ value: undefined, valueBuffer: bytes });
    await keys.expire('order:1', NOW);
    await reach(() => has(groups, 'orders', { dead: 1 }));

    expect(seen).toEqual([1, 2].map(() => [undefined, bytes]));
    const { items } = await groups.deadLetters('orders');
    expect(items).toMatchObject([{ value: undefined, valueBuffer: bytes }]);
  });

  test('a schema gives data, and what does not fit is a dead letter at once', async () => {
    const orders = durable({ schema: z.object({ total: z.coerce.number() }) });
    const { keys, groups, ...world } = await start([orders]);

    await world.expire('order:hash', { total: '2' });
    const values = { json: '{"total":1}', text: 'secret', wrong: '{"total":"secret"}' };
    for (const [id, value] of Object.entries(values)) await keys.set(`order:${id}`, value, NOW);
    await world.reach(() => has(groups, 'orders', { dead: 2 }));

    const data = Object.fromEntries(orders.events.map(({ params, data }) => [params.id, data]));
    expect(data).toEqual({ hash: { total: 2 }, json: { total: 1 } });
    const { items } = await groups.entries('orders');
    expect(items.map(({ attempts }) => attempts)).toEqual([1, 1]);
    expect(JSON.stringify(items)).toContain('total');
    expect(JSON.stringify(items)).not.toContain('secret');
  });
});
