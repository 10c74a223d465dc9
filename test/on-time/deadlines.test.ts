// The server expires nothing by itself, so each event shows that the module read the key.
import { jest } from '@jest/globals';
import { OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { callsOf, onCleanup, serverTime, until } from '../support/index.js';
import { startLazyServer } from '../support/lazy-server.js';
import { itFrom } from '../support/versions.js';

const HOUR_MS = 3_600_000;

describe.each(['Kg$x', 'Eg$x'])('with the flags %s', (flags) => {
  let server;
  let orders;

  beforeEach(async () => {
    server = await startLazyServer({ args: ['--notify-keyspace-events', flags] });
    orders = recorder(OnKeyExpired('order:*'));
  });

  /** Resolves after the scan, so that only events can tell of later deadlines. */
  async function start(...providers) {
    const started = await startApp({ connection: server.url }, [orders, ...providers]);
    await until(() => !started.status().scanning);
    return { ...started, holds: (count) => until(() => started.status().deadlines === count) };
  }

  /** Resolves once the deadlines within `ms` have been dealt with. */
  async function passMarker(ms) {
    await server.call('SET', 'order:marker', 'x', 'PX', ms);
    await until(() => orders.keys().includes('order:marker'));
  }

  /** Runs commands at one instant, so that a short TTL cannot run out between them. */
  const atOnce = (...commands) =>
    server.admin.multi(commands.map((command) => ['call', ...command.split(' ')])).exec();

  it('keys expire once each, never early, after few reads', async () => {
    const heardAt = new Map();
    const clock = recorder(OnKeyExpired('order:*', { concurrency: 100 }), async ({ key }) =>
      heardAt.set(key, await serverTime(server)),
    );
    const { status } = await start(clock);
    const ttls = Array.from({ length: 100 }, (_, n) => 50 + ((n * 37) % 150));
    const setAt = await serverTime(server);
    await atOnce(...ttls.map((ttl, n) => `SET order:${n} x PX ${ttl}`));
    await until(() => heardAt.size === 100);
    expect(ttls.filter((ttl, n) => heardAt.get(`order:${n}`) < setAt + ttl)).toEqual([]);
    expect([orders.events.length, status().deadlines]).toEqual([100, 0]);
    expect(await callsOf(server, 'pttl')).toBeLessThan(1000);
  });

  itFrom('6.2')('every way to give a TTL counts', async () => {
    await start();
    await server.call('SET', 'source', 'x');
    const dump = await server.admin.dumpBuffer('source');
    await server.call('RESTORE', 'order:restore', 40, dump);
    await atOnce(
      'PSETEX order:psetex 40 x',
      'SET order:getex x',
      'GETEX order:getex PX 40',
      'HSET order:hash f x',
      'PEXPIRE order:hash 40',
      'SET order:keepttl x PX 40',
      'SET order:keepttl y KEEPTTL',
      'SET draft x PX 200',
      'COPY draft order:copy',
      'RENAME draft order:rename',
      'SELECT 1',
      'SET order:move x PX 200',
      'MOVE order:move 0',
      'SELECT 0',
    );
    const ways = ['copy', 'getex', 'hash', 'keepttl', 'move', 'psetex', 'rename', 'restore'];
    await orders.received(ways.length);
    expect(orders.keys().sort()).toEqual(ways.map((way) => `order:${way}`));
  });

  it('a shortened TTL is followed', async () => {
    const { holds } = await start();
    await server.call('SET', 'order:1', 'x', 'PX', HOUR_MS);
    await holds(1);
    await server.call('PEXPIRE', 'order:1', 20);
    await orders.received(1);
    expect(orders.keys()).toEqual(['order:1']);
  });

  it('an extended TTL is followed, and a removed one is forgotten', async () => {
    const { status, holds } = await start();
    const keys = ['extended', 'persisted', 'overwritten', 'deleted', 'renamed'];
    // On a busy machine the TTLs can run out before they are changed, so they grow with each try.
    for (let [ttlMs, isInTime] = [200, false]; !isInTime; ttlMs *= 2) {
      const prefix = `order:${ttlMs}:`;
      const heard = () => orders.keys().filter((key) => key.startsWith(prefix));
      await atOnce(...keys.map((key) => `SET ${prefix}${key} x PX ${ttlMs}`));
      await until(() => status().deadlines === keys.length || heard().length > 0);
      const replies = await atOnce(
        `PEXPIRE ${prefix}extended ${ttlMs + 100}`,
        `PERSIST ${prefix}persisted`,
        `SET ${prefix}overwritten y XX`,
        `DEL ${prefix}deleted`,
        `RENAME ${prefix}renamed archive`,
      );
      isInTime = replies.every(([, reply]) => reply);
      await until(() => heard().includes(`${prefix}extended`));
      await holds(0);
      if (isInTime) expect(heard()).toEqual([`${prefix}extended`]);
    }
  });

  it('a TTL of years is held, and holds up no other', async () => {
    const { status } = await start();
    await server.call('SET', 'order:years', 'x', 'PX', 50 * 365 * 24 * HOUR_MS);
    await server.call('SET', 'order:ages', 'x', 'PX', '9000000000000000000');
    await passMarker(50);
    expect([orders.keys(), status().deadlines]).toEqual([['order:marker'], 2]);
    expect(await callsOf(server, 'pttl')).toBeLessThan(20);
  });

  it('a key that is used again expires again', async () => {
    await start();
    for (const count of [1, 2, 3]) {
      await server.call('SET', 'order:1', 'x', 'PX', 5);
      await orders.received(count);
    }
    expect(orders.keys()).toEqual(['order:1', 'order:1', 'order:1']);
  });

  it('keys that only other handlers match are not read', async () => {
    const others = recorder([OnKeyExpired('cart:*', { onTime: false }), OnKeySet('user:*')]);
    await start(others);
    await atOnce('SET cart:1 x PX 1', 'SET user:1 x PX 1', 'SET order x PX 1');
    await passMarker(20);
    expect(await server.call('DBSIZE')).toBe(3);
  });

  it.each([-5, 5])("an app's clock that is %i minutes off does not matter", async (minutes) => {
    const { now } = Date;
    const spy = jest.spyOn(Date, 'now').mockImplementation(() => now() + minutes * 60_000);
    onCleanup(() => spy.mockRestore());
    await start();
    await server.call('SET', 'order:soon', 'x', 'PX', 120_000);
    await passMarker(100);
    expect(orders.keys()).toEqual(['order:marker']);
    expect(await callsOf(server, 'pttl')).toBeLessThan(20);
  });
});
