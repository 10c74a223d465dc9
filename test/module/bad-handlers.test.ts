import { z } from 'zod';
import {
  OnKeyEvent,
  OnKeyExpired,
  OnKeyExpiring,
  OnKeySet,
  OnKeyspaceGap,
} from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisServer } from '../support/index.js';

let server;
beforeAll(async () => {
  server = await RedisServer.start();
});

const withOptions = (options) => OnKeyExpired('a:*', options);
const reminder = (options) => OnKeyExpiring('a:*', options);
const durable = { group: 'g' };

it.each([
  [/the event must be an event of Redis such as .*; received "expird"/, OnKeyEvent('expird')],
  [/the event must be .*; received \["set", "DEL"\]/, OnKeyEvent(['set', 'DEL'])],
  [/the event must be .*; received \[\]/, OnKeyEvent([])],
  [/the event must be .*; received undefined/, OnKeyEvent(undefined)],
  [/the pattern must be a glob such as 'order:\*'.*; received ""/, OnKeySet('')],
  [/the pattern must be .*; received \[\]/, OnKeySet([])],
  [/the pattern must be .*; received \/\^a\//, OnKeySet(/^a/)],
  [/the pattern must be .*; received null/, OnKeySet(null)],
  [/the pattern must be .*; received an object/, OnKeySet({ db: 1 })],
  [/the pattern "a:<id" has a "<" that begins no <name>; write \\</, OnKeySet(['b', 'a:<id'])],
  [/the pattern "<a>:<a>" has <a> twice; rename one/, OnKeySet('<a>:<a>')],
  [/the options must be an object with only connection, .*; received "b:\*"/, withOptions('b:*')],
  [/ontime is not an option; pass an object with only .*onTime/, withOptions({ ontime: false })],
  [/onTime must be true or false; received "no"/, withOptions({ onTime: 'no' })],
  [/concurrency must be a whole number from 1; received 0/, withOptions({ concurrency: 0 })],
  [/concurrency must be .*; received 1.5/, withOptions({ concurrency: 1.5 })],
  [/db must be a whole number from 0, or a list of them; received -1/, withOptions({ db: -1 })],
  [/db must be .*; received \[\]/, withOptions({ db: [] })],
  [/durable must be an object with only group, .*; received true/, withOptions({ durable: true })],
  [/durable.group is missing/, withOptions({ durable: {} })],
  [/only expiries can be durable; use @OnKeyExpired/, OnKeySet('a:*', { durable })],
  [/a durable group needs a pattern; pass one/, OnKeyExpired(undefined, { durable })],
  [
    /durable.schema must be a Standard Schema.*; received an object/,
    withOptions({ durable: { ...durable, schema: {} } }),
  ],
  [
    /a schema needs the value; drop/,
    withOptions({ durable: { ...durable, schema: z.string(), value: false } }),
  ],
  [/beforeMs is missing; pass how long before the deadline/, reminder({ durable })],
  [/beforeMs is missing/, reminder(undefined)],
  [/beforeMs must be a whole number from 1 .*; received 0/, reminder({ beforeMs: 0, durable })],
  [/beforeMs must be .*; received -5/, reminder({ beforeMs: -5, durable })],
  [/beforeMs must be .*; received "60000"/, reminder({ beforeMs: '60000', durable })],
  [/a reminder needs a group; pass durable/, reminder({ beforeMs: 1 })],
  [/shared is not an option; pass .*beforeMs, durable/, reminder({ beforeMs: 1, shared: durable })],
  [
    /the pattern must be .*; received undefined/,
    OnKeyExpiring(undefined, { beforeMs: 1, durable }),
  ],
  [/beforeMs is for reminders; use @OnKeyExpiring/, withOptions({ beforeMs: 1, durable })],
  [/db is not an option; pass an object with only connection/, OnKeyspaceGap({ db: 1 })],
  [
    /Recorder.handle uses the group "g" for durable expiries, and this is for reminders; give each its own/,
    [withOptions({ durable }), reminder({ beforeMs: 1, durable })],
  ],
  [
    /Recorder.handle uses the group "g" for reminders, and this is for shared events/,
    [reminder({ beforeMs: 1, durable }), withOptions({ shared: durable })],
  ],
])('boot fails with %s', async (message, decorator) => {
  const options = { connection: server.url, startUnhealthy: true };
  const error = await startApp(options, [recorder(decorator)]).catch((thrown) => thrown);
  expect(error).toMatchObject({ name: 'KeyspaceError', code: 'INVALID_INPUT' });
  expect(error.message).toMatch(new RegExp(`^Recorder.handle: ${message.source}`));
  expect(await server.call('CONFIG', 'GET', 'notify-keyspace-events')).toContain('');
});

it('boot fails for a database that the server lacks', async () => {
  await expect(
    startApp({ connection: server.url }, [recorder(withOptions({ db: 16 }))]),
  ).rejects.toThrow(/Recorder.handle has db 16 .*Name one that the server has/);
});

it('boot fails for a static method', async () => {
  class Shop {
    @OnKeySet() static refresh() {}
  }
  await expect(startApp({ connection: server.url }, [Shop])).rejects.toThrow(
    'Shop.refresh: a handler is called on its provider; drop `static`',
  );
});

it('a method that is named by a symbol is refused', () => {
  expect(() => OnKeySet()({}, Symbol('close'), {})).toThrow(
    'Symbol(close): a handler needs a name',
  );
});
