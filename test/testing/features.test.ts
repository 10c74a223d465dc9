import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from 'rxjs';
import { z } from 'zod';
import {
  DurableGroups,
  ExpiringKeys,
  getKeyspaceToken,
  KeyspaceNotificationsModule,
  KeyspaceSubscriber,
  OnKeyExpired,
  OnKeySet,
  OnKeyspaceGap,
} from '../../lib/index.js';
import { recorder } from '../support/app.js';
import { startTester } from './tester-app.js';

const durable = { group: 'close' };

describe('two connections', () => {
  const onCache = { connection: 'cache' };
  const start = async (providers, groups = {}) => {
    const imports = [KeyspaceNotificationsModule.forRoot({ name: 'cache' })];
    const started = await startTester(providers, {}, { imports, groups });
    return {
      ...started,
      ofCache: (service) => started.app.get(getKeyspaceToken(service, 'cache')),
    };
  };

  it('keep their events, gaps, keys and groups apart, on one clock', async () => {
    const [main, cache] = [{}, onCache].map((options) =>
      recorder([
        OnKeyExpired('order:*', { ...options, durable }),
        OnKeySet('page:*', options),
        OnKeyspaceGap(options),
      ]),
    );
    const others = { mail: 'mail:*', warm: { pattern: 'warm:*', ...onCache } };
    const { keyspace, keys, groups, ofCache } = await start([main, cache], others);
    await keys.set('order:1', 'main', { ttlMs: 1000 });
    await ofCache(ExpiringKeys).set('order:1', 'cache', { ttlMs: 1000 });
    expect([keyspace.get('order:1').value, keyspace.get('order:1', onCache).value]).toEqual([
      'main',
      'cache',
    ]);
    await keyspace.advance(1000);
    await keyspace.emit('set', 'page:1', onCache);
    await keyspace.expire('order:2', { value: 'by hand', ...onCache });
    await keyspace.gap('flush', onCache);
    const story = ({ events }) => events.map(({ value, key, reason }) => value ?? key ?? reason);
    expect(story(main)).toEqual(['startup', 'main']);
    expect(story(cache)).toEqual(['startup', 'cache', 'page:1', 'by hand', 'flush']);
    expect([await groups.list(), await ofCache(DurableGroups).list()]).toEqual([
      ['close', 'mail'],
      ['close', 'warm'],
    ]);
    await expect(keyspace.emit('set', 'a', { connection: 'cash' })).rejects.toThrow(
      'KeyspaceTester.emit(): no connection is named "cash"; pass none or "cache"',
    );
  });

  it('settle together, and list their errors together', async () => {
    const first = recorder(OnKeySet('a'), async () => {
      await sleep(5);
      await ofCache(ExpiringKeys).set('order:1', '', { ttlMs: 0 });
    });
    const second = recorder(OnKeyExpired('order:*', { ...onCache, durable }), async () => {
      await sleep(5);
      throw new Error('No');
    });
    const { keyspace, ofCache } = await start([first, second]);
    await keyspace.emit('set', 'a');
    expect(keyspace.errors).toMatchObject([
      { ...onCache, error: { message: 'No' }, isFinal: false },
    ]);
  });
});

it('runs around, register(), a schema and an Observable', async () => {
  const steps = [];
  const schema = z.object({ total: z.number() });
  const useFactory = (subscriber) =>
    subscriber.register(
      'close',
      OnKeyExpired('order:*', { durable: { ...durable, schema } }),
      ({ data }) => defer(async () => steps.push(data)),
    );
  const around = ({ handler }, next) => (handler === 'close' && steps.push('around'), next());
  const init = { provide: 'init', inject: [KeyspaceSubscriber], useFactory };
  const { keyspace, groups } = await startTester([init], { around });
  await keyspace.expire('order:1', { value: '{"total":1}' });
  await keyspace.expire('order:2', { value: '{"total":"1"}' });
  await keyspace.expire('order:3', { value: Buffer.of(0xff) });
  expect(steps).toEqual(['around', { total: 1 }, 'around', 'around']);
  expect((await groups.deadLetters('close')).items).toMatchObject([
    {
      key: 'order:2',
      attempts: 1,
      error: expect.stringContaining('does not fit the schema at "total": expected number'),
    },
    { key: 'order:3', attempts: 1, error: expect.stringContaining('not UTF-8 text') },
  ]);
});

it("runs no group with workers: 'plain'", async () => {
  const handlers = [{}, { shared: { group: 'one' } }, { durable }].map((options) =>
    recorder(OnKeyExpired('order:*', options)),
  );
  const { keyspace, groups } = await startTester(handlers, { workers: 'plain' });
  await keyspace.expire('order:1');
  expect(handlers.map(({ events }) => events.length)).toEqual([1, 0, 0]);
  expect(await groups.stats('close')).toMatchObject({ due: 1 });
});
