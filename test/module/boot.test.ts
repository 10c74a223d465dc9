import { inspect } from 'node:util';
import { EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { compileApp, recorder, startApp } from '../support/app.js';
import { RedisServer, TcpProxy, until } from '../support/index.js';

const [PASSWORD, WRONG] = ['right-s3cret', 'wrong-s3cret'];

let server;
beforeEach(async () => {
  server = await RedisServer.start({ password: PASSWORD });
});

async function failedBoot(options) {
  const { app, logs } = await compileApp(options, [recorder(OnKeySet())]);
  const error = await app.init().catch((thrown) => thrown);
  expect(error.name).toBe('KeyspaceError');
  expect(inspect([error, logs], { depth: 9, showHidden: true })).not.toContain('s3cret');
  return error;
}

it('is subscribed and up when init() resolves, and shows no password', async () => {
  const { status, logs } = await startApp({ connection: server.url }, [recorder(OnKeySet('a*'))]);
  expect(await server.call('PUBLISH', '__keyspace@0__:a', 'set')).toBe(1);
  expect(status()).toMatchObject({
    state: 'up',
    problems: [],
    nodes: [{ address: `${server.host}:${server.port}`, state: 'up' }],
  });
  expect(JSON.stringify([status(), logs])).not.toContain(PASSWORD);
});

it('reports a gap over a key that expired during a slow onModuleInit', async () => {
  let expiredBy;
  class Slow {
    async onModuleInit() {
      await server.call('SET', 'order:1', 'x', 'PX', 5);
      await until(async () => !(await server.call('EXISTS', 'order:1')));
      expiredBy = Date.now();
    }
  }
  const { allGaps } = await startApp({ connection: server.url }, [Slow, recorder(OnKeyExpired())]);
  expect(allGaps).toMatchObject([{ reason: 'startup', from: new Date(0) }]);
  expect(allGaps[0].to.getTime()).toBeGreaterThanOrEqual(expiredBy);
});

describe('fails with the cause and the fix', () => {
  it('where nothing listens', async () => {
    await server.kill();
    const { code, message } = await failedBoot({ connection: server.url, bootTimeoutMs: 1000 });
    expect(code).toBe('UNAVAILABLE');
    expect(message).toContain(`Redis at ${server.host}:${server.port}`);
    expect(message).toMatch(/ECONNREFUSED.*1000 ms.*`connection`.*startUnhealthy/);
  });

  it('where nothing answers', async () => {
    server.pause();
    const { message } = await failedBoot({ connection: server.url, bootTimeoutMs: 100 });
    expect(message).toMatch(/no reply.*100 ms/);
  });

  it.each([
    ['wrong', WRONG],
    ['missing', undefined],
  ])('for a %s password, without waiting for the time-out', async (_, password) => {
    const connection = { ...server.connection, password };
    const { code, message } = await failedBoot({ connection, bootTimeoutMs: 600_000 });
    expect(code).toBe('MISCONFIGURED');
    expect(message).toMatch(/login failed.*Check the username and password in `connection`/);
  });

  it('on a read-only replica', async () => {
    const primary = await RedisServer.start({ password: PASSWORD });
    await server.call('REPLICAOF', primary.host, primary.port);
    const { message } = await failedBoot({ connection: server.url });
    expect(message).toMatch(/read-only replica.*Connect to its primary/);
  });
});

it('waits for a server that comes within the time-out', async () => {
  const proxy = await TcpProxy.start(server);
  proxy.freeze();
  const starting = startApp({ connection: proxy.url }, [recorder(OnKeySet())]);
  await until(() => proxy.linkCount > 0);
  proxy.cut();
  proxy.thaw();
  expect((await starting).status().state).toBe('up');
});

describe('startUnhealthy', () => {
  it.each([
    ['an unreachable server', PASSWORD, () => server.kill(), () => server.restart()],
    ['a wrong password', WRONG, () => {}, () => server.call('CONFIG', 'SET', 'requirepass', WRONG)],
  ])('starts down despite %s, and comes up by itself', async (_, password, before, mend) => {
    await before();
    const sets = recorder(OnKeySet());
    const connection = { ...server.connection, password };
    const options = { connection, startUnhealthy: true, bootTimeoutMs: 100 };
    const { status, allGaps, logs } = await startApp(options, [sets]);
    expect(status()).toMatchObject({ state: 'down', problems: [expect.stringMatching(/^Redis/)] });
    expect(allGaps).toEqual([]);
    expect(JSON.stringify([status(), logs])).not.toContain('s3cret');

    await mend();
    await until(() => status().state === 'up');
    await server.call('SET', 'a', 1);
    await sets.received(1);
    expect(allGaps).toMatchObject([{ reason: 'startup' }]);
  });
});

describe('workers: false', () => {
  it('subscribes to nothing, writes no flags and calls no handler', async () => {
    const handlers = [OnKeySet(), OnEvent('keyspace.set')].map((on) => recorder(on));
    const imports = [EventEmitterModule.forRoot()];
    const options = { connection: server.url, workers: false };
    const { status, allGaps } = await startApp(options, handlers, { imports });
    expect([status(), allGaps]).toMatchObject([{ state: 'up', queues: [] }, []]);
    expect(await server.call('CLIENT', 'LIST', 'TYPE', 'pubsub')).toBe('');
    expect(await server.call('CONFIG', 'GET', 'notify-keyspace-events')).toContain('');
  });

  it('leaves what ExpiringKeys writes to a process that has workers', async () => {
    const on = OnKeyExpired('order:*', { durable: { group: 'orders' } });
    const [inCli, inWorker] = [recorder(on), recorder(on)];
    await startApp({ connection: server.url }, [inWorker]);
    const { keys } = await startApp({ connection: server.url, workers: false }, [inCli]);
    for (const n of [1, 2, 3]) await keys.set(`order:${n}`, 'x', { ttlMs: 1 });
    await inWorker.received(3);
    expect(inCli.events).toEqual([]);
  });
});
