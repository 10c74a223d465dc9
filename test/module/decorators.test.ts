import { EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import {
  OnKeyChanged,
  OnKeyDeleted,
  OnKeyEvent,
  OnKeyEvicted,
  OnKeyExpired,
  OnKeySet,
  OnKeyspaceGap,
} from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';

let server;
beforeEach(async () => {
  server = await RedisServer.start();
});

const start = (...providers) => startApp({ connection: server.url }, providers);
const summary = ({ events }) => events.map(({ type, key }) => `${type} ${key}`);

async function run(...commands) {
  for (const command of commands) await server.call(...command.split(' '));
}

it('@OnKeyExpired gives type, key, bytes, database and parameters', async () => {
  const expiries = recorder(OnKeyExpired('order:<id>'));
  await start(expiries);
  await run('SET order:42 x PX 10');
  await expiries.received(1);
  expect(expiries.events).toEqual([
    {
      type: 'expired',
      key: 'order:42',
      keyBuffer: Buffer.from('order:42'),
      db: 0,
      params: { id: '42' },
    },
  ]);
});

it('@OnKeySet, @OnKeyDeleted and @OnKeyEvicted each get their own event', async () => {
  const [sets, deletions, evictions] = [OnKeySet, OnKeyDeleted, OnKeyEvicted].map((decorator) =>
    recorder(decorator('a:*')),
  );
  await start(sets, deletions, evictions);
  await run('SET b:1 x', 'DEL b:1', 'MSET a:1 x a:2 x', 'DEL a:1', 'UNLINK a:2', 'SETEX a:3 99 x');
  await run('CONFIG SET maxmemory-policy volatile-ttl', 'CONFIG SET maxmemory 1', 'PING');
  await evictions.received(1);
  expect(summary(sets)).toEqual(['set a:1', 'set a:2', 'set a:3']);
  expect(summary(deletions)).toEqual(['del a:1', 'del a:2']);
  expect(summary(evictions)).toEqual(['evicted a:3']);
});

it('@OnKeyChanged gets what changes or removes a key, and nothing else', async () => {
  await run('CONFIG SET notify-keyspace-events KEAm');
  const changes = recorder(OnKeyChanged('c:*'));
  await start(changes);
  await run('SET c:s 1', 'GET c:none', 'EXPIRE c:s 99', 'PERSIST c:s', 'RENAME c:s c:t', 'DEL c:t');
  await run('HSET c:h f 1', 'RPUSH c:l 1', 'SADD c:u 1', 'ZADD c:z 1 a', 'XADD c:x * f 1');
  await run('SET other 1', 'PEXPIRE c:h 20');
  await until(() => changes.events.at(-1).type === 'expired');
  expect(summary(changes)).toEqual([
    'set c:s',
    'rename_from c:s',
    'rename_to c:t',
    'del c:t',
    'hset c:h',
    'rpush c:l',
    'sadd c:u',
    'zadd c:z',
    'xadd c:x',
    'expired c:h',
  ]);
});

it('@OnKeyEvent takes a name, a list, or the name of a module event', async () => {
  const [one, list] = [OnKeyEvent('lpush'), OnKeyEvent(['hset', 'hdel', 'json.set'], 'k*')].map(
    (decorator) => recorder(decorator),
  );
  await start(one, list);
  await run('LPUSH kl 1', 'RPUSH kl 1', 'HSET kh f 1', 'HINCRBY kh f 1', 'HDEL kh f');
  await run('PUBLISH __keyspace@0__:kj json.set', 'PUBLISH __keyevent@0__:json.set kj');
  await list.received(3);
  expect(summary(one)).toEqual(['lpush kl']);
  expect(summary(list)).toEqual(['hset kh', 'hdel kh', 'json.set kj']);
});

it('@OnKeyspaceGap gets the boot, and a lost link once it works again', async () => {
  const { allGaps } = await start(recorder(OnKeySet()));
  expect(allGaps).toEqual([{ reason: 'startup', from: new Date(0), to: expect.any(Date) }]);
  await run('CLIENT KILL TYPE pubsub');
  await until(() => allGaps.length === 2);
  expect(allGaps[1].reason).toBe('disconnected');
});

it('calls a handler once, however many of its patterns and decorators match', async () => {
  const sets = recorder([OnKeySet(['a:<first>', 'a:*', 'b:*']), OnKeySet(), OnKeyChanged('a*')]);
  await start(sets);
  await run('SET a:1 x', 'SET last x');
  await until(() => sets.keys().includes('last'));
  expect(sets.events).toMatchObject([{ key: 'a:1', params: { first: '1' } }, { key: 'last' }]);
});

it('gives each handler of one event its own parameters', async () => {
  const all = ['order:<id>', '<kind>:1', 'order:*'].map((pattern) => recorder(OnKeySet(pattern)));
  await start(...all);
  await run('SET order:1 x');
  await all[2].received(1);
  expect(all.map(({ events }) => events[0].params)).toEqual([{ id: '1' }, { kind: 'order' }, {}]);
});

it("`db` takes a number or a list, and defaults to the connection's", async () => {
  const all = [{}, { db: 0 }, { db: [1, 12, 12] }].map((db) => recorder(OnKeySet('k', db)));
  await startApp({ connection: `${server.url}/1` }, all);
  for (const db of [0, 1, 2, 12]) await run(`SELECT ${db}`, 'SET k x');
  await all[2].received(2);
  expect(all.map(({ events }) => events.map(({ db }) => db))).toEqual([[1], [0], [1, 12]]);
});

it('logs a line for each mapping at boot', async () => {
  class Shop {
    @OnKeyExpired(['order:<id>', 'cart:*'], { db: [0, 2] }) close() {}
    @OnKeyChanged('price:*') refresh() {}
    @OnKeyExpired('job:*', { durable: { group: 'jobs' } }) run() {}
    @OnEvent('keyspace.del') audit() {}
    @OnKeyspaceGap() catchUp() {}
  }
  const imports = [EventEmitterModule.forRoot()];
  const { logs } = await startApp({ connection: server.url }, [Shop], { imports });
  expect(logs.map(({ message }) => message).filter((line) => line.includes('Shop.'))).toEqual([
    'Mapped {"order:<id>" "cart:*", expired, db 0 2} to Shop.close',
    'Mapped {"price:*", any change, db 0} to Shop.refresh',
    'Mapped {"*", del, db 0} to Shop.audit',
    'Mapped {"job:*", expired, group jobs} to Shop.run',
    'Mapped {gaps} to Shop.catchUp',
  ]);
});
