// The nodes announce IP addresses, while their certificate has only the name of the seed.
import { jsonShell, shell } from '../cli/shell.js';
import { certificateFor, certificates } from '../support/certificates.js';
import { RedisCluster } from '../support/index.js';
import { expectBothHandlersToWork, startWithCoupons, template } from './shop.js';

let cluster;
let seed;
let url;
let tls;

const present = (node, host) => node.call('CONFIG', 'SET', 'tls-cert-file', certificateFor(host));

beforeAll(async () => {
  cluster = await RedisCluster.start({ tls: true, nodeTimeoutMs: 30_000 });
  seed = { host: 'localhost', port: cluster.nodes[0].port };
  url = `rediss://${seed.host}:${seed.port}`;
  tls = { ca: certificates().ca };
});
beforeEach(async () => {
  for (const node of cluster.nodes) await present(node, 'localhost');
});

const clientFor = (servername) => cluster.client({ redisOptions: { tls: { ...tls, servername } } });
const bootError = (connection) =>
  startWithCoupons({ connection, bootTimeoutMs: 3000 }).then(
    () => undefined,
    ({ message }) => message,
  );

test.each([
  ['a URL', () => ({ cluster: [url], redisOptions: { tls } })],
  ['a host and port', () => ({ cluster: [seed], redisOptions: { tls } })],
  ['a client', () => template(cluster, {}, [seed])],
])("with %s as the seed, every node is verified by the seed's name", async (form, connection) => {
  const shop = await startWithCoupons({ connection: connection(), bootTimeoutMs: 5000 });

  await expectBothHandlersToWork(shop, clientFor('localhost'), form, 10);
});

test('the command reaches every node', async () => {
  const { nodes } = await jsonShell(['--url', url, '--tls-ca', certificates().caFile])('status');

  expect(nodes).toMatchObject(cluster.nodes.map(() => ({ policy: 'noeviction' })));
});

test('a `servername` in the options goes first', async () => {
  for (const node of cluster.nodes) await present(node, 'cache.invalid');
  const redisOptions = { tls: { ...tls, servername: 'cache.invalid' } };

  const shop = await startWithCoupons({ connection: { cluster: [url], redisOptions } });

  await expectBothHandlersToWork(shop, clientFor('cache.invalid'), 'named', 10);
});

test('a node whose certificate has another name is refused', async () => {
  const stranger = cluster.nodes[2];
  await present(stranger, 'cache.invalid');

  expect(await bootError({ cluster: [url], redisOptions: { tls } })).toMatch(
    new RegExp(`${stranger.port}.*altnames`),
  );
});

test('a certificate from an unknown authority is refused', async () => {
  expect(await bootError({ cluster: [url] })).toMatch(/certificate/);
  expect((await shell(['status', '--url', url])).stderr).toMatch(/certificate/);
});
