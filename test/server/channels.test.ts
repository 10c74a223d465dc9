import { beforeAll, describe, expect, it } from '@jest/globals';
import { OnKeyChanged, OnKeyEvent, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { until } from '../support/index.js';
import { setFlags, startServer, subscriptionsOf, summary } from './helpers.js';

let server;
beforeAll(async () => {
  server = await startServer();
});

async function startWith(flags, providers) {
  await until(async () => (await server.call('CLIENT', 'LIST', 'TYPE', 'pubsub')) === '');
  await setFlags(server, flags);
  return startApp({ connection: server.url }, providers);
}

/** How many subscriptions an event would reach. The payload is no event, so no handler sees it. */
const reach = (channel) => server.call('PUBLISH', channel, '');

describe('the choice of channels', () => {
  it('is one pattern per disjoint key prefix where K is on', async () => {
    const patterns = ['order:*', 'order:eu:*', 'order:<id>', 'user:?'];
    await startWith(
      'KEA',
      patterns.map((pattern) => recorder(OnKeySet(pattern))),
    );

    expect(await subscriptionsOf(server)).toEqual({ channels: [], patterns: 2 });
    expect(await reach('__keyspace@0__:order:eu:1')).toBe(1);
    expect(await reach('__keyspace@0__:user:1')).toBe(1);
    expect(await reach('__keyspace@0__:other:1')).toBe(0);
    expect(await reach('__keyspace@1__:order:1')).toBe(0);
  });

  it('takes glob characters in a prefix literally', async () => {
    await startWith('KEA', [recorder(OnKeySet('a\\*\\[b]:*'))]);
    expect(await reach('__keyspace@0__:a*[b]:1')).toBe(1);
    expect(await reach('__keyspace@0__:axb:1')).toBe(0);
  });

  it.each([
    ['K is off', 'EA', 'order:*'],
    ['every key is wanted', 'KEA', '*'],
  ])('is the named E channels where %s', async (_, flags, pattern) => {
    await startWith(flags, [recorder(OnKeyEvent(['set', 'del'], pattern))]);
    expect(await subscriptionsOf(server)).toEqual({
      channels: ['__keyevent@0__:del', '__keyevent@0__:set'],
      patterns: 0,
    });
  });
});

it.each(['KA', 'EA', 'KEA'])('passes each event on once under %s', async (flags) => {
  const overlapping = recorder(OnKeySet(['order:*', 'order:eu:*', 'ord*', 'order:eu:1']));
  const narrow = recorder(OnKeySet('order:eu:<id>'));
  const changes = recorder(OnKeyChanged('order:*'));
  const { subscriber, status } = await startWith(flags, [overlapping, narrow, changes]);
  const stream = { events: [] };
  subscriber.events$.subscribe((event) => stream.events.push(event));

  const keys = ['order:eu:1', 'order:us:1', 'order:eu:last'];
  for (const key of ['other:1', ...keys]) await server.call('SET', key, 1);
  await until(() => [overlapping, narrow, changes].every((h) => h.keys().includes(keys[2])));

  expect(overlapping.keys()).toEqual(keys);
  expect(changes.keys()).toEqual(keys);
  expect(narrow.keys()).toEqual([keys[0], keys[2]]);
  expect(summary(stream)).toEqual(keys.map((key) => `set ${key}`));
  expect(status().counters.events).toBe(3);
});
