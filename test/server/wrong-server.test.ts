import { describe, expect, it } from '@jest/globals';
import { OnKeyDeleted, OnKeyEvent, OnKeyExpired } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { caughtUp, RedisServer, serverVersion, until } from '../support/index.js';
import {
  bootError,
  durableOrders,
  expectExpiry,
  flagsOf,
  isRedis,
  orders,
  startServer,
} from './helpers.js';

const at = (server) => `Redis at ${server.host}:${server.port}: `;

async function expectMisconfigured(connection, message, providers) {
  const error = await bootError({ connection }, providers);
  expect({ code: error.code, message: error.message }).toEqual({ code: 'MISCONFIGURED', message });
}

describe('boot fails', () => {
  it('on a server that cannot be reached', async () => {
    const server = await RedisServer.start();
    await server.kill();
    const error = await bootError({ connection: server.url, bootTimeoutMs: 1000 });
    expect(error.code).toBe('UNAVAILABLE');
    expect(error.message).toBe(
      `${at(server)}connect ECONNREFUSED ${server.host}:${server.port}, for 1000 ms. ` +
        'Check `connection` and the server, or pass startUnhealthy: true',
    );
  });

  it('on a server that takes no more clients', async () => {
    const server = await RedisServer.start();
    await server.call('CONFIG', 'SET', 'maxclients', 1);
    const error = await bootError({ connection: server.url, bootTimeoutMs: 1000 });
    expect(error.code).toBe('UNAVAILABLE');
    expect(error.message).toMatch(/max number of clients|ECONNRESET|EPIPE/);
  });

  it('on a wrong or missing password, which it does not repeat', async () => {
    const server = await RedisServer.start({ password: 'right-secret' });
    for (const password of ['wrong-secret', undefined]) {
      const error = await bootError({ connection: { ...server.connection, password } });
      expect(error.code).toBe('MISCONFIGURED');
      expect(error.message).toMatch(/the login failed \((WRONGPASS|NOAUTH) .*Check the username/);
      expect(error.stack).not.toContain('secret');
    }
  });

  it('on a database that the server does not have', async () => {
    const server = await startServer('', ['--databases', '2']);
    const cause = 'db 2 (ERR DB index is out of range). Name one that the server has';
    await expectMisconfigured(`${server.url}/2`, `${at(server)}\`connection\` has ${cause}`);
    await expectMisconfigured(server.url, `${at(server)}Recorder.handle has ${cause}`, [
      orders({ db: 2 }),
    ]);
  });

  it('on a read-only replica, whose flags it leaves alone', async () => {
    const primary = await startServer();
    const replica = await startServer('', ['--replicaof', primary.host, String(primary.port)]);
    const message = 'this is a read-only replica, which sends no expiries. Connect to its primary';
    await expectMisconfigured(replica.url, at(replica) + message);
    await expectMisconfigured(replica.url, at(replica) + message, [durableOrders()]);
    expect(await flagsOf(replica)).toBe('');
  });

  it.each([0, 1])('on one node of a Cluster, with db %i', async (db) => {
    const node = await startServer('', ['--cluster-enabled', 'yes']);
    const message = 'this is one node of a Cluster. Pass `{ cluster: seeds }` as `connection`';
    await expectMisconfigured(`${node.url}/${db}`, at(node) + message);
  });

  it.each([0, 1])('on a Sentinel, with db %i', async (db) => {
    const sentinel = await RedisServer.start({ sentinelConfig: '\n' });
    const message = 'this is a Sentinel. Pass `{ sentinels, name }` as `connection`';
    await expectMisconfigured(`${sentinel.url}/${db}`, at(sentinel) + message);
  });
});

describe('a handler for a recent event', () => {
  const { isValkey, version, atLeast } = serverVersion;

  it.each([
    ['new', 'Redis 7.0 or Valkey 7.2', atLeast('7.0')],
    ['hexpired', 'Redis 7.4 or Valkey 9.0', atLeast(isValkey ? '9.0' : '7.4')],
    ['overwritten', 'Redis 8.2', isRedis('8.2')],
    ['arset', 'Redis 8.8', isRedis('8.8')],
  ])('%s boots on %s, and names that version elsewhere', async (type, needed, isSent) => {
    const server = await startServer();
    const providers = [recorder(OnKeyEvent(type, 'k:*'))];
    if (isSent) {
      const { status } = await startApp({ connection: server.url }, providers);
      expect(status().state).toBe('up');
    } else {
      const message =
        `${at(server)}Recorder.handle listens for "${type}", which ` +
        `${isValkey ? 'Valkey' : 'Redis'} ${version} cannot send. It needs ${needed}, or later`;
      await expectMisconfigured(server.url, message, providers);
    }
  });
});

it('takes no expiry for a deletion when the primary becomes a replica', async () => {
  const [server, successor] = [await startServer('KEA'), await startServer()];
  const [deletions, expiries] = [recorder(OnKeyDeleted()), recorder(OnKeyExpired('order:*'))];
  const app = await startApp({ connection: server.url }, [deletions, expiries]);

  const demotedAt = Date.now();
  await server.call('REPLICAOF', successor.host, successor.port);
  await caughtUp(server, successor);
  const witness = server.client();
  const heard = [];
  witness.on('message', (_channel, key) => heard.push(key));
  await witness.subscribe('__keyevent@0__:del');
  await successor.call('SET', 'order:timed-out', 1, 'PX', 20);
  await until(() => heard.length > 0);
  await until(() => app.status().problems.join().includes('replica'));
  expect(app.status().state).toBe('down');

  await server.call('REPLICAOF', 'NO', 'ONE');
  await until(() => app.status().state === 'up' && app.gaps().length > 0);
  expect(app.gaps()[0].from.getTime()).toBeLessThanOrEqual(demotedAt);
  await server.admin.multi().set('marker', 1).del('marker').exec();
  await deletions.received(1);
  expect(deletions.keys()).toEqual(['marker']);
  await expectExpiry(server, expiries);
});

it('dates a gap from before the demotion, though a later check found the flags right', async () => {
  const [server, successor] = [await startServer('Ex'), await startServer()];
  const app = await startApp({ connection: server.url }, [orders()]);
  const checks = async () =>
    /config\S*:calls=\d+/.exec(await server.call('INFO', 'commandstats'))[0];

  const demotedAt = Date.now();
  await server.call('REPLICAOF', successor.host, successor.port);
  // Another subscriber's notice brings the next check of the flags forward.
  while (Date.now() < demotedAt + 2500) {
    const before = await checks();
    await server.call('PUBLISH', '__keyspace-notifications__', 'other  KEA');
    await until(async () => (await checks()) !== before || app.status().state === 'down');
  }
  await until(() => app.status().state === 'down', { timeoutMs: 25_000 });
  await server.call('REPLICAOF', 'NO', 'ONE');

  await until(() => app.gaps().length > 0);
  expect(app.gaps()[0].from.getTime()).toBeLessThanOrEqual(demotedAt);
});
