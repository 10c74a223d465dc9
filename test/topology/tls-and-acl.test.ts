import { RedisCluster, RedisSentinelSet, until } from '../support/index.js';
import { expectBothHandlersToWork, PATIENT, reasons, startWithCoupons, template } from './shop.js';

const LOGIN = { username: 'app', password: 'app-secret' };
const BASE_GRANTS = ['~*', '&*', '+@all', '-@dangerous', '+client', '+config', '+info'];
const CLUSTER_GRANTS = ['+cluster|slots', '+cluster|info', '+asking'];
const SENTINEL_GRANTS = [
  '&+switch-master',
  '+subscribe',
  '+sentinel|get-master-addr-by-name',
  '+sentinel|sentinels',
];

async function addUser(nodes, { username, password }, grants) {
  for (const node of nodes) {
    await node.call(
      'ACL',
      'SETUSER',
      username,
      'reset',
      'resetchannels',
      'on',
      `>${password}`,
      ...grants,
    );
  }
}

/** The nodes take TLS only and their default user has a password, so no connection can do without. */
describe('Cluster', () => {
  let cluster;
  const grant = (extra) =>
    addUser(cluster.nodes, LOGIN, [...BASE_GRANTS, '-cluster', '-asking', ...extra]);

  beforeAll(async () => {
    cluster = await RedisCluster.start({ tls: true, password: 'admin', nodeTimeoutMs: 30_000 });
  });

  test('works over TLS as an ACL user, with a slot in migration too', async () => {
    await grant(CLUSTER_GRANTS);
    const shop = await startWithCoupons({ connection: template(cluster, { redisOptions: LOGIN }) });
    const client = cluster.client();
    await expectBothHandlersToWork(shop, client, 'a');

    const slot = await cluster.slotOf('{groups}');
    const source = await cluster.ownerOf(slot);
    await cluster.moveSlots(
      [slot],
      cluster.nodes.find((node) => node !== source),
      {
        midway: () => expectBothHandlersToWork(shop, client, 'b'),
      },
    );

    for (const node of cluster.nodes) expect(await node.call('ACL', 'LOG')).toEqual([]);
  });

  test.each([
    ['a wrong password', { password: 'wrong-secret' }, CLUSTER_GRANTS, /login failed/],
    ['a user without CLUSTER SLOTS', {}, [], /NOPERM.*cluster/],
    ['an unknown CA', { tls: {} }, CLUSTER_GRANTS, /certificate/],
  ])('%s fails the boot with the cause', async (_, options, grants, cause) => {
    await grant(grants);
    const connection = template(cluster, { redisOptions: { ...LOGIN, ...options } });

    const error = await startWithCoupons({ connection, bootTimeoutMs: 2000 }).catch(
      (thrown) => thrown,
    );

    expect(error.message).toMatch(cause);
    expect(error.message).not.toContain('secret');
  });
});

test('Sentinel works over TLS with ACL users, through a failover', async () => {
  const set = await RedisSentinelSet.start({ tls: true, password: 'admin', downAfterMs: 30_000 });
  await addUser(set.nodes, LOGIN, BASE_GRANTS);
  await addUser(set.sentinels, { username: 'watcher', password: 'other' }, SENTINEL_GRANTS);
  const connection = {
    ...set.connection,
    ...LOGIN,
    sentinelUsername: 'watcher',
    sentinelPassword: 'other',
  };
  const shop = await startWithCoupons({ connection });
  await expectBothHandlersToWork(shop, set.nodes[0].client(), 'before');

  const heir = await set.failover();

  await until(() => shop.gaps().length > 0, PATIENT);
  await expectBothHandlersToWork(shop, heir.client(), 'after');
  expect(reasons(shop)).toEqual(['failover']);
  expect(await set.sentinels[0].call('CLIENT', 'LIST')).toContain('user=watcher');
});
