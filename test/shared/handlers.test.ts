import { OnKeyChanged, OnKeyEvent, OnKeyEvicted, OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { useTimings } from '../support/timings.js';
import {
  ALL_CHANNELS,
  fillKeys,
  inTime,
  RedisServer,
  serverVersion,
  TcpProxy,
  TOPOLOGIES,
  totalOf,
  until,
} from '../support/index.js';
import { Instance } from '../support/instance.js';
import { startTester } from '../testing/tester-app.js';
import { doneBy, PATIENT } from './fleet.js';

const shared = { group: 'warm' };
let server;

beforeAll(async () => {
  server = await RedisServer.start();
});

const channels = () => server.call('PUBSUB', 'CHANNELS', '__keyspace-notifications__:*');

test.each(Object.keys(TOPOLOGIES))(
  'on a full allkeys-lru %s server each eviction has one call, and no key is written',
  async (name) => {
    const { connection, client, primaries } = await TOPOLOGIES[name]();
    const onAll = (...command) => Promise.all(primaries.map((node) => node.call(...command)));
    const sum = (numbers) => numbers.reduce((a, b) => a + b);
    const evictions = () => totalOf(primaries, 'evicted_keys');
    const options = { connection, shared, types: ['evicted'], pattern: 'page:*' };
    await onAll('CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lru');
    // It counts as used memory, and Valkey's default would leave no room for any key.
    await onAll('CONFIG', 'SET', 'repl-backlog-size', '100kb');
    const instances = await Promise.all([Instance.start(options), Instance.start(options)]);
    const used = Math.max(...(await Promise.all(primaries.map((n) => totalOf(n, 'used_memory')))));
    await onAll('CONFIG', 'SET', 'maxmemory', used + 2e6);

    let writes = 0;
    const fill = async (count) => {
      while ((await evictions()) < count) await client.set(`page:${writes++}`, 'x'.repeat(10_000));
    };
    await fill(200);
    instances.push(await Instance.start(options));
    await instances[0].stop();
    await fill((await evictions()) + 200);
    await onAll('CONFIG', 'SET', 'maxmemory', 0);

    const evicted = await evictions();
    await until(() => doneBy(instances).length >= evicted, PATIENT);
    const keys = doneBy(instances).map(({ key }) => key);
    expect([keys.length, new Set(keys).size]).toEqual([evicted, evicted]);
    expect(sum(await onAll('DBSIZE'))).toBe(writes - evicted);
    expect((await onAll('KEYS', 'keyspace:*')).flat()).toEqual([]);
  },
);

test('plain decorators still reach every instance, and a throw is not retried', async () => {
  const apps = [];
  for (let n = 0; n < 2; n++) {
    const failing = recorder(OnKeyExpired('a:<id>', { shared }), () => Promise.reject(new Error()));
    const plain = recorder(OnKeyExpired('a:*'));
    apps.push({
      failing,
      plain,
      ...(await startApp({ connection: server.url }, [failing, plain])),
    });
  }
  await server.call('SET', 'a:1', 1, 'PX', 20);
  await Promise.all(apps.map(({ plain }) => plain.received(1)));
  await until(() => apps[0].status().counters.errors === 1);

  await apps[0].app.close();
  await server.call('SET', 'a:2', 1, 'PX', 20);
  await apps[1].failing.received(1);
  const ids = apps.map(({ failing }) => failing.events.map(({ params }) => params.id));
  expect(ids).toEqual([['1'], ['2']]);
});

test('what else is published on the group’s channel is ignored', async () => {
  const handler = recorder(OnKeySet('b:*', { shared }));
  await startApp({ connection: server.url }, [handler]);
  const [channel] = await channels();
  for (const text of ['', 'null', '{"from":1}', '{"from":"x","serial":0,"report":{}}']) {
    await server.call('PUBLISH', channel, text);
  }
  await server.call('SET', 'b:1', 1);
  await handler.received(1);
  expect(handler.keys()).toEqual(['b:1']);
});

test('keys that fell due in an outage are not read before the group hears again', async () => {
  // Stands for a network on which a round trip outlasts a timer's tick.
  const rewrite = (reply) => {
    if (reply.includes('subscribe'))
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    return reply;
  };
  const { own, proxy, one, every, dueAt } = await inTime(500, async (ttlMs) => {
    const own = await RedisServer.start();
    await own.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
    const proxy = await TcpProxy.start(own, { rewrite });
    const [one, every] = [{ shared }, {}].map((options) => recorder(OnKeyExpired('f:*', options)));
    const { status } = await startApp({ connection: proxy.url }, [one, every]);
    const dueAt = Date.now() + ttlMs;
    await own.admin.multi().set('f:1', 1).pexpireat('f:1', dueAt).exec();
    await until(() => status().deadlines === 1 || Date.now() >= dueAt);
    proxy.refuse();
    proxy.cut();
    return Date.now() < dueAt && { own, proxy, one, every, dueAt };
  });
  await until(() => Date.now() > dueAt);
  await proxy.accept();

  await every.received(1);
  await own.call('SET', 'f:2', 1, 'PX', 50);
  await until(() => one.keys().includes('f:2'));
  expect(one.keys()).toEqual(['f:1', 'f:2']);
});

test('after a call that never ends, a successor redoes only the events of that key', async () => {
  const hang = ({ key }) => (key === 'i:stuck' ? new Promise(() => {}) : undefined);
  const [first, heir] = [hang, undefined].map((body) =>
    recorder(OnKeyEvent(['set', 'del'], 'i:*', { shared }), body),
  );
  const leader = await startApp({ connection: server.url, shutdownTimeoutMs: 300 }, [first]);
  await startApp({ connection: server.url }, [heir]);
  await server.call('SET', 'i:stuck', 1);
  await fillKeys(server.client(), 100, { prefix: 'i:' });
  await server.call('DEL', 'i:stuck');
  await first.received(101);

  await leader.app.close();
  await server.call('SET', 'i:last', 1);
  await until(() => heir.keys().includes('i:last'));
  const calls = heir.events.map(({ type, key }) => `${type} ${key}`);
  expect(calls).toEqual(['set i:stuck', 'del i:stuck', 'set i:last']);
});

test('the time in which an instance may not publish is a gap', async () => {
  useTimings({ patience: 50 });
  const user = (...rules) => server.call('ACL', 'SETUSER', 'talker', ...rules);
  await user('on', '>pw', '~*', ...ALL_CHANNELS, '+@all');
  const connection = { ...server.connection, username: 'talker', password: 'pw' };
  const apps = [];
  for (let n = 0; n < 2; n++) {
    apps.push(await startApp({ connection }, [recorder(OnKeySet('g:*', { shared }))]));
  }
  await user('-publish');
  await until(() => apps[0].status().state === 'degraded');
  const missedAt = Date.now();
  await user('+publish');

  await until(() => apps[0].gaps().length > 0);
  expect(apps[0].gaps().map(({ reason }) => reason)).toEqual(['misconfigured']);
  expect(apps[0].gaps()[0].from.getTime()).toBeLessThanOrEqual(missedAt);
});

test('instances agree on a Cluster node that has come back under a new id', async () => {
  const node = await RedisServer.start({ args: ['--cluster-enabled', 'yes'] });
  const slots = Array.from({ length: 16_384 }, (_, slot) => slot);
  const options = { connection: { cluster: [node.connection] } };
  const handlers = [1, 2].map(() => recorder(OnKeySet('h:*', { shared })));
  await node.call('CLUSTER', 'ADDSLOTS', ...slots);
  const first = await startApp(options, [handlers[0]]);
  await node.admin
    .multi()
    .cluster('RESET', 'HARD')
    .call('CLUSTER', 'ADDSLOTS', ...slots)
    .exec();
  const second = await startApp(options, [handlers[1]]);

  const id = await node.call('CLUSTER', 'MYID');
  await until(async () => {
    const [channel, ...others] = await node.call('PUBSUB', 'CHANNELS', '*/shared/warm');
    const isOk = (await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok');
    return isOk && others.length === 0 && channel.includes(id) && first.gaps().length > 0;
  });
  await node.call('SET', 'h:1', 1);
  await until(() => [first, second].every(({ status }) => status().counters.events === 1));
  await Promise.all([first.app.close(), second.app.close()]);
  expect(handlers.flatMap((handler) => handler.keys())).toEqual(['h:1']);
});

describe('with little memory', () => {
  const options = () => ({ connection: server.url, memoryBudgetBytes: 100_000 });

  async function startPair(leaderOptions) {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const stuck = recorder(OnKeySet('c:*', { shared, concurrency: 1 }), () => released);
    const heir = recorder(OnKeySet('c:*', { shared }));
    const leader = await startApp({ ...options(), ...leaderOptions }, [stuck]);
    const follower = await startApp(options(), [heir]);
    await fillKeys(server.client(), 1000, { prefix: 'c:' });
    await until(() => [leader, follower].every((each) => each.status().counters.events === 1000));
    return { stuck, heir, leader, follower, release };
  }

  test('what a follower gives up is no loss while the leader finishes it', async () => {
    const { stuck, heir, leader, follower, release } = await startPair({ memoryBudgetBytes: 1e8 });
    release();
    await leader.app.close();
    await server.call('SET', 'c:last', 1);
    await heir.received(1);
    expect([stuck.events.length, heir.keys()]).toEqual([1000, ['c:last']]);
    expect([follower.status().counters.dropped, follower.gaps()]).toEqual([0, []]);
  });

  test('a successor redoes what fitted, and reports the rest as dropped in a gap', async () => {
    const leader = await Instance.start({
      connection: server.url,
      shared,
      types: ['set'],
      pattern: 'c:*',
      behaviour: { hold: true },
    });
    const heir = recorder(OnKeySet('c:*', { shared }));
    const follower = await startApp(options(), [heir]);
    await fillKeys(server.client(), 1000, { prefix: 'c:' });
    await leader.kill();

    await until(() => follower.gaps().length > 0 && heir.keys().includes('c:999'));
    expect(follower.gaps().map(({ reason }) => reason)).toEqual(['overflow']);
    expect(heir.events.length).toBeGreaterThan(200);
    expect(heir.events.length).toBeLessThan(250);
    expect(follower.status().counters.dropped).toBe(1000 - heir.events.length);
  });

  test('what the leader drops is not redone', async () => {
    const { stuck, heir, leader, release } = await startPair();
    release();
    await until(() => leader.gaps().length > 0);
    const { dropped } = leader.status().counters;
    await leader.app.close();
    await server.call('SET', 'c:last', 1);
    await heir.received(1);
    expect([stuck.events.length + dropped, heir.keys()]).toEqual([1000, ['c:last']]);
  });
});

describe('the boot fails with the fix', () => {
  const boot = (...handlers) =>
    startApp(
      { connection: server.url },
      handlers.map((h) => recorder(h)),
    );
  const durable = { group: 'warm' };

  test.each([
    ['-publish', /NOPERM.*publish/],
    ...(serverVersion.atLeast('6.2')
      ? [
          [
            'resetchannels &__keyspace@0__:d:* &__keyspace-notifications__',
            /NOPERM.*channel/,
          ] as const,
        ]
      : []),
  ])('for a user with %s, and the fix works', async (rules, refusal) => {
    const user = ['ACL', 'SETUSER', 'app'];
    await server.call(
      ...user,
      'reset',
      'on',
      '>pw',
      '~*',
      ...ALL_CHANNELS,
      '+@all',
      ...rules.split(' '),
    );
    const connection = { ...server.connection, username: 'app', password: 'pw' };
    const handler = recorder(OnKeyEvicted('d:*', { shared }));
    const error = await startApp({ connection }, [handler]).catch((cause) => cause);
    expect(error.code).toBe('MISCONFIGURED');
    expect(error.message).toMatch(refusal);

    const [, fix] = /Recorder.handle is shared.*Grant this user (.*), or drop/.exec(error.message);
    const grants = fix.split(' ').filter((rule) => rules !== '-publish' || rule[0] !== '&');
    await server.call(...user, ...grants);
    expect((await startApp({ connection }, [handler])).status().state).toBe('up');
  });

  test.each([
    [[OnKeyExpired('a:*', { shared, durable })], /drop `shared` or `durable`/],
    [
      [OnKeySet('a:*', { shared: true })],
      /shared must be an object with only group; received true/,
    ],
    [[OnKeySet('a:*', { shared: {} })], /shared.group is missing/],
    [[OnKeySet('a:*', { shared: { group: 'a b' } })], /shared.group must be 1 to 100 letters/],
    [[OnKeySet('a:*', { shared }), OnKeyChanged('b:*', { shared })], /give each its own group/],
    [[OnKeySet('a:*', { shared }), OnKeyExpired('b:*', { durable })], /give each its own group/],
    [[OnKeyExpired('b:*', { durable }), OnKeySet('a:*', { shared })], /give each its own group/],
    [[[OnKeyExpired('b:*', { durable }), OnKeySet('a:*', { shared })]], /give each its own group/],
  ])('for bad options (%#)', async (handlers, message) => {
    await expect(boot(...handlers)).rejects.toMatchObject({
      code: 'INVALID_INPUT',
      message: expect.stringMatching(message),
    });
  });
});

test('under KeyspaceTester a shared handler is called once', async () => {
  const handler = recorder(OnKeyEvicted('page:<name>', { shared }));
  const { keyspace } = await startTester([handler]);
  await keyspace.emit('evicted', 'page:home');
  expect(handler.events).toMatchObject([{ params: { name: 'home' } }]);
});

test('a new token moves the instances to new sockets, and each event still has one call', async () => {
  useTimings({ renewal: 50, check: 50 });
  const allow = (name) =>
    server.call('ACL', 'SETUSER', name, 'on', '>pw', '~*', ...ALL_CHANNELS, '+@all');
  let username = 'token-1';
  await Promise.all([allow('token-1'), allow('token-2')]);
  const options = { connection: server.url, credentials: () => ({ username, password: 'pw' }) };
  const [first, second] = [1, 2].map(() => recorder(OnKeySet('e:*', { shared, concurrency: 1 })));
  const { app } = await startApp(options, [first]);
  await startApp(options, [second]);
  const written = [];
  const write = () => server.call('SET', (written[written.length] = `e:${written.length}`), 1);

  username = 'token-2';
  await until(async () => {
    await write();
    return !(await server.call('CLIENT', 'LIST')).includes('user=token-1');
  });
  await app.close();
  await write();
  await until(() => second.keys().includes(written.at(-1)));
  expect([...first.keys(), ...second.keys()]).toEqual(written);
});
