import { certificates, RedisCluster, RedisSentinelSet, RedisServer } from '../support/index.js';
import { jsonShell, shell, startShop } from './shell.js';

const password = 'secret/word';

async function readEverything(json) {
  const { nodes, groups } = await json('status');
  expect(groups).toMatchObject([{ group: 'orders', scheduled: 2, retrying: 1, dead: 1 }]);
  expect((await json('entries', 'orders', '--values')).items).toHaveLength(3);
  expect((await json('show', 'order:dead')).items).toMatchObject([{ state: 'dead' }]);
  return nodes;
}

async function expectToWork(options, args, env = {}) {
  const { mend, reaches } = await startShop(options);
  const json = jsonShell(args, env);
  const nodes = await readEverything(json);
  mend();
  expect(await json('retry', 'orders')).toMatchObject({ count: 1 });
  await reaches({ scheduled: 1, due: 0, running: 0 });
  await json('pause', 'orders');
  await json('fire', 'order:later');
  await reaches({ due: 1 });
  expect(await json('discard', 'orders', '--key', 'order:later')).toMatchObject({ count: 1 });
  return nodes;
}

async function expectFailure(args, cause, env = {}) {
  const { code, stderr } = await shell(args, env);
  expect(stderr).toMatch(cause);
  expect(stderr).not.toMatch(/secret|`connection`/);
  expect(code).toBeGreaterThan(0);
}

test('a database, a prefix and a key prefix', async () => {
  const server = await RedisServer.start();
  const connection = { ...server.connection, db: 3, keyPrefix: 'shop:' };
  const args = ['--url', `${server.url}/3`, '--prefix', 'ledger:', '--key-prefix', 'shop:'];
  await expectToWork({ connection, prefix: 'ledger:' }, args);
  expect((await shell(['status', '--url', server.url])).stdout).toMatch(/No durable.*--key-prefix/);
});

test('TLS with a password and a client certificate', async () => {
  const server = await RedisServer.start({ tls: true, password });
  const { caFile, certFile, keyFile } = certificates();
  const trusting = ['--url', server.url, '--tls-ca', caFile];
  await expectToWork({ connection: server.connection }, trusting);

  const plain = server.url.replace('rediss', 'redis');
  await expectFailure(['status', '--url', server.url], /certificate.*--tls-ca/);
  await expectFailure(['status', '--url', plain], /TLS needs rediss/);
  await expectFailure(['status', '--url', plain, '--tls-ca', caFile], /begins with rediss/);
  await expectFailure(['status', '--url', server.url, '--tls-ca', server.dir], /a PEM file/);
  const wrong = server.url.replace('word', 'guess');
  await expectFailure(['status', '--url', wrong, '--tls-ca', caFile], /login failed.*in the URL/);

  await server.call('CONFIG', 'SET', 'tls-auth-clients', 'yes');
  await expectFailure(['status', ...trusting], /Redis at/);
  await jsonShell([...trusting, '--tls-cert', certFile, '--tls-key', keyFile])('status');
});

test('Sentinel, over TLS', async () => {
  const set = await RedisSentinelSet.start({ tls: true, password, downAfterMs: 30_000 });
  const url = set.nodes[0].url.replace(/\d+$/, String(set.sentinels[0].port));
  const args = ['--url', url, '--tls-ca', certificates().caFile];
  const nodes = await expectToWork({ connection: set.connection }, [
    ...args,
    '--sentinel',
    set.name,
  ]);
  expect(nodes).toMatchObject([{ address: set.name, policy: 'noeviction' }]);

  await expectFailure(['status', ...args], /Add --sentinel/);
  await set.sentinels[0].call('ACL', 'SETUSER', 'default', '>secret-of-sentinel');
  const env = { REDIS_SENTINEL_PASSWORD: 'secret-of-sentinel' };
  await jsonShell([...args, '--sentinel', set.name], env)('status');
  await expectFailure(['status', ...args, '--sentinel', 'other'], /no primary named "other"/, env);
});

test('a Cluster is found from one node, and a node that is down is named', async () => {
  const cluster = await RedisCluster.start({ tls: true, password, nodeTimeoutMs: 30_000 });
  const connection = cluster.client({ lazyConnect: true, keyPrefix: 'shop:' });
  const args = [
    '--url',
    cluster.nodes[1].url,
    '--tls-ca',
    certificates().caFile,
    '--key-prefix=shop:',
  ];
  const nodes = await expectToWork({ connection }, args);
  const addresses = cluster.nodes.map(({ host, port }) => `${host}:${port}`);
  expect(nodes.map(({ address }) => address).sort()).toEqual(addresses.toSorted());

  await cluster.nodes[0].kill();
  const { code, stdout, stderr } = await shell(['status', ...args]);
  expect(stdout).toMatch(new RegExp(`^${addresses[0]} +down`, 'm'));
  expect(stdout).toMatch(new RegExp(`^${addresses[1]} +up`, 'm'));
  expect([code, stderr]).toEqual([1, expect.stringContaining(addresses[0])]);
});

test("a warning comes once, however many primaries give cause, and in a shell's terms", async () => {
  const cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
  const { keys, reaches } = await startShop({ connection: { cluster: cluster.seeds } });
  for (let id = 0; id < 9; id++) await keys.set(`order:dead${id}`, '', { ttlMs: 0 });
  await reaches({ dead: 10 });
  const rules = ['on', '>secret', '~*', '+@all', '-wait', '-info'];
  for (const node of cluster.nodes) await node.call('ACL', 'SETUSER', 'ops', ...rules);

  const url = cluster.nodes[0].url.replace('//', '//ops:secret@');
  const { code, stderr } = await shell(['discard', 'orders', '--yes', '--url', url]);
  expect([code, stderr]).toEqual([0, expect.stringMatching(/^WAIT is refused.*Allow \+wait\n$/)]);
});

test('a server that is down fails with its address', async () => {
  const server = await RedisServer.start({ password });
  await server.kill();
  await expectFailure(['status'], new RegExp(`${server.port}.*Check the URL`), {
    REDIS_URL: server.url,
  });
});

test.each([
  ['a server', () => RedisServer.start()],
  ['a Cluster', () => RedisCluster.start({ nodeTimeoutMs: 30_000 })],
])('reading changes nothing on %s', async (_, start) => {
  const target = await start();
  const nodes = target.nodes ?? [target];
  const json = jsonShell(['--url', nodes[0].url]);
  const state = () =>
    Promise.all(
      nodes.map(async (node) => [
        /rdb_changes_since_last_save:\d+/.exec(await node.call('INFO', 'persistence'))[0],
        await node.call('CONFIG', 'GET', 'notify-keyspace-events'),
      ]),
    );

  const untouched = await state();
  expect(await json('status')).toMatchObject({
    nodes: nodes.map(() => ({ flags: '' })),
    groups: [],
  });
  expect((await shell(['show', 'order:1', '--url', nodes[0].url])).code).toBe(2);
  expect(await state()).toEqual(untouched);

  const { app } = await startShop({ connection: target.client({ lazyConnect: true }) });
  await app.close();
  const used = await state();
  await readEverything(json);
  expect(await state()).toEqual(used);
});
