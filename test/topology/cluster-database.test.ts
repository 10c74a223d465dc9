// Only database 0 of a Cluster is served, so a connection that names another must not reach it.
import { shell } from '../cli/shell.js';
import { RedisCluster, serverVersion } from '../support/index.js';
import { expectBothHandlersToWork, startWithCoupons, template } from './shop.js';

let cluster;
let url;

beforeAll(async () => {
  const hasDatabases = serverVersion.isValkey && serverVersion.atLeast('9.0');
  const args = hasDatabases ? ['--cluster-databases', '16'] : [];
  cluster = await RedisCluster.start({ args, nodeTimeoutMs: 30_000 });
  url = cluster.nodes[0].url;
});
beforeEach(() => Promise.all(cluster.nodes.map((node) => node.call('FLUSHALL'))));

const NAMES_IT = /\b(db|database)\b/;

test.each([
  ["a seed's URL", () => ({ cluster: [`${url}/2`] })],
  ["a later seed's URL", () => ({ cluster: [url, `${cluster.nodes[1].url}/2`] })],
  ["a seed's options", () => ({ cluster: [{ ...cluster.seeds[0], db: 2 }] })],
  ['`redisOptions`', () => ({ cluster: [url], redisOptions: { db: 2 } })],
  ['the options beside the seeds', () => ({ cluster: [url], db: 2 })],
  ["a client's `redisOptions`", () => template(cluster, { redisOptions: { db: 2 } })],
  ["a client's URL", () => template(cluster, {}, [`${url}/2`])],
])('database 2 in %s is refused, and nothing is written', async (_, connection) => {
  const outcome = await startWithCoupons({ connection: connection() }).then(
    ({ status }) => ({ state: status().state }),
    (error) => error,
  );

  expect(outcome).toMatchObject({
    code: 'INVALID_INPUT',
    message: expect.stringMatching(NAMES_IT),
  });
  for (const node of cluster.nodes) expect(await node.call('DBSIZE')).toBe(0);
});

test('the command refuses database 2 as wrong input', async () => {
  const { code, stderr } = await shell(['status', '--url', `${url}/2`]);

  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(NAMES_IT) });
});

test('database 0 may be named', async () => {
  const shop = await startWithCoupons({
    connection: { cluster: [`${url}/0`], redisOptions: { db: 0 } },
  });

  await expectBothHandlersToWork(shop, cluster.client(), 'a', 5);
  expect((await shell(['status', '--url', `${url}/0`])).code).toBe(0);
});
