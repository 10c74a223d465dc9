import { OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { useTimings } from '../support/timings.js';
import {
  ALL_CHANNELS,
  RedisCluster,
  RedisSentinelSet,
  RedisServer,
  until,
} from '../support/index.js';
import { expectBothHandlersToWork, PATIENT, sorted, startWithCoupons, template } from './shop.js';

const username = 'app';
const sites = {};

beforeAll(async () => {
  const [server, set, cluster] = await Promise.all([
    RedisServer.start(),
    RedisSentinelSet.start({ downAfterMs: 30_000 }),
    RedisCluster.start({ nodeTimeoutMs: 30_000 }),
  ]);
  /** `connect` gives a `connection`, and the object in which the app would change its password. */
  const plain = (options) => (login) => Array(2).fill({ ...options, ...login });
  const client = (create) => (login) => {
    const made = create(login);
    return [made, made.options.redisOptions ?? made.options];
  };
  const lazyConnect = true;
  const add = (name, site, nodes, connect) => (sites[name] = { site, nodes, connect });
  add('options', server, [server], plain(server.connection));
  add('a URL', server, [server], plain({ url: server.url }));
  add(
    'a Redis',
    server,
    [server],
    client((login) => server.client({ ...login, lazyConnect })),
  );
  add('Sentinel', set, [set.nodes[0]], plain(set.connection));
  add(
    'a Redis for Sentinel',
    set,
    [set.nodes[0]],
    client((login) => set.client({ ...login, lazyConnect })),
  );
  add(
    'a Cluster',
    cluster,
    cluster.nodes,
    client((redisOptions) => template(cluster, { redisOptions })),
  );
  add('seeds', cluster, cluster.nodes, (redisOptions) => [
    { cluster: cluster.nodes.map(({ url }) => url), redisOptions },
    redisOptions,
  ]);
});

const onEach = (nodes, ...command) => Promise.all(nodes.map((node) => node.call(...command)));
const allow = (nodes, password, name = username) =>
  onEach(
    nodes,
    'ACL',
    'SETUSER',
    name,
    'reset',
    'on',
    `>${password}`,
    '~*',
    '+@all',
    ...ALL_CHANNELS,
  );

test.each([
  'options',
  'a URL',
  'a Redis',
  'Sentinel',
  'a Redis for Sentinel',
  'a Cluster',
  'seeds',
])('a password that is changed on %s is used for the next socket', async (name) => {
  const { site, nodes, connect } = sites[name];
  await allow(nodes, 'first');
  const [connection, holder] = connect({ username, password: 'first' });
  const shop = await startWithCoupons({ connection });

  await allow(nodes, 'second');
  await onEach(nodes, 'CLIENT', 'KILL', 'USER', username);
  await until(() => shop.status().problems.join().includes('the login failed'));
  holder.password = 'second';

  await until(() => shop.status().state === 'up', PATIENT);
  await expectBothHandlersToWork(shop, site.client(), name, 5);
});

test.each(['a URL', 'Sentinel', 'seeds'])(
  'credentials renew every open socket of %s, and no event is missed or repeated',
  async (name) => {
    useTimings({ renewal: 50, check: 50 });
    const { site, nodes, connect } = sites[name];
    let user = 'token-0';
    await allow(nodes, user, user);
    const credentials = () => Promise.resolve({ username: user, password: user });
    const handler = recorder(OnKeySet('{a}:*', { concurrency: 1 }));
    const options = { connection: connect({})[0], credentials };
    const sharers = [1, 2].map(() => recorder(OnKeySet('{a}:*', { shared: { group: 'one' } })));
    const app = await startApp(options, [handler, sharers[0]]);
    await startApp(options, [sharers[1]]);
    const client = site.client();
    const written = [];
    const write = () => client.set((written[written.length] = `{a}:${written.length}`), 1);

    for (const next of ['token-1', 'token-2', 'token-3']) {
      await allow(nodes, next, next);
      const last = user;
      user = next;
      const isRenewed = async () => {
        await Promise.all(Array.from({ length: 50 }, write));
        return !(await onEach(nodes, 'CLIENT', 'LIST')).join().includes(`user=${last}`);
      };
      await until(isRenewed, { ...PATIENT, intervalMs: 0 });
      // As a service does when a token runs out, this closes the sockets that still use it.
      await onEach(nodes, 'ACL', 'DELUSER', last);
    }

    await write();
    await handler.received(written.length);
    expect(handler.keys()).toEqual(written);
    const shared = () => sharers.flatMap((sharer) => sharer.keys());
    await until(() => shared().length >= written.length);
    expect(sorted(shared())).toEqual(sorted(written));
    expect(app.gaps()).toEqual([]);
    await nodes[0].call('FLUSHALL');
    await until(() => app.gaps().length > 0);
    expect(app.gaps()).toMatchObject([{ reason: 'flush' }]);
  },
);

test('credentials that fail or hang are asked again, and a wrong result is named but not shown', async () => {
  const { site, nodes } = sites.options;
  await allow(nodes, 'token');
  useTimings({ credentials: 50 });
  let calls = 0;
  const credentials = () => {
    if (++calls < 3) throw new Error('The token service is down');
    return calls === 3 ? new Promise(() => {}) : { password: 'token' };
  };
  const connection = { url: site.url, username };
  expect((await startApp({ connection, credentials })).status().state).toBe('up');

  await expect(startApp({ connection, credentials: () => 's3cret' })).rejects.toThrow(
    /credentials\(\) must give .*; received a value of type string$/,
  );
});
