import { OnKeyDeleted, OnKeyExpired } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { caughtUp, RedisCluster, serverVersion, until } from '../support/index.js';
import {
  DEFAULT_FLAGS,
  expectBothHandlersToWork,
  expectCalls,
  flagsOf,
  following,
  HOUR_MS,
  names,
  PATIENT,
  reasons,
  reset,
  startWithCoupons,
  stopActiveExpiry,
  template,
} from './shop.js';

let cluster;

beforeAll(async () => {
  // No node is given up for being slow, so that only the tests cause failovers.
  cluster = await RedisCluster.start({ replicas: 1, nodeTimeoutMs: 30_000 });
});
beforeEach(() => reset(cluster));

async function replicaOf(primary) {
  const replicas = await cluster.replicas();
  const followed = await Promise.all(replicas.map((replica) => cluster.primaryOf(replica)));
  return replicas[followed.indexOf(primary)];
}

test('CLUSTER FAILOVER is followed with one gap, and no expiry passes for a deletion', async () => {
  const deletions = recorder(OnKeyDeleted());
  const shop = await startWithCoupons({ connection: template(cluster) }, [deletions]);
  const orders = names('order:', 30);
  await Promise.all(orders.map((key) => shop.keys.set(key, key, { ttlMs: HOUR_MS })));
  const [replica] = await cluster.replicas();
  const demoted = await cluster.primaryOf(replica);
  await caughtUp(replica, demoted);
  const soon = names('order:soon:', 30);
  await Promise.all(soon.map((key) => shop.keys.set(key, key, { ttlMs: 300 })));
  const startedAt = Date.now();

  await cluster.failover(replica);
  // Before the module's next look at the cluster, the demoted node says `del` for each of these.
  await caughtUp(demoted, replica);
  const client = cluster.client();
  const sessions = names('session:', 30);
  await Promise.all(sessions.map((key) => client.set(key, 1, 'PX', 1)));
  for (const key of [...sessions, ...soon]) await until(async () => !(await client.exists(key)));

  await following(shop, await cluster.primaries());
  await Promise.all(orders.map((key) => client.pexpire(key, 100)));
  await expectCalls(shop.orders, [...soon, ...orders]);
  await expectBothHandlersToWork(shop, client, 'after');
  const deleted = names('deleted:', 30);
  await Promise.all(deleted.map((key) => client.pipeline().set(key, 1).del(key).exec()));
  await expectCalls(deletions, deleted);

  expect(deletions.events).toHaveLength(30);
  expect(await flagsOf(replica)).toBe(DEFAULT_FLAGS);
  expect(reasons(shop)).toEqual(['failover']);
  expect(shop.gaps()[0].from.getTime()).toBeLessThanOrEqual(startedAt);
});

test('the boot waits for a primary that starts late', async () => {
  const [late, ...others] = await cluster.primaries();
  await late.kill();
  const seeds = [late, ...others].map(({ host, port }) => ({ host, port }));

  const booting = startWithCoupons({
    connection: template(cluster, {}, seeds),
    bootTimeoutMs: 30_000,
  });
  await until(async () => (await flagsOf(others[0])) !== '', PATIENT);
  await late.restart();
  await stopActiveExpiry(cluster);
  const shop = await booting;

  expect(await flagsOf(late)).toBe(DEFAULT_FLAGS);
  await cluster.settled();
  await expectBothHandlersToWork(shop, cluster.client(), 'a');
  expect(shop.allGaps.map(({ reason }) => reason)).toEqual(['startup']);
});

test('a frozen primary holds up neither the others nor the news of their failovers', async () => {
  const coupons = recorder(OnKeyExpired('coupon:*'));
  const app = await startApp({ connection: template(cluster) }, [coupons]);
  // The first is the one that the module asks for the slots.
  const frozen = cluster.nodes.find(({ port }) =>
    app.status().nodes[0].address.endsWith(`:${port}`),
  );
  const [retiring, other] = (await cluster.primaries()).filter((node) => node !== frozen);
  const heir = await replicaOf(retiring);
  await caughtUp(heir, retiring);
  const expireOn = async (node, batch) => {
    const keys = names(`coupon:${batch}:`, 30);
    const replies = await Promise.allSettled(keys.map((key) => node.call('SET', key, 1, 'PX', 50)));
    const held = keys.filter((_, index) => replies[index].status === 'fulfilled');
    expect(held).not.toEqual([]);
    await expectCalls(coupons, held);
  };

  frozen.pause();
  try {
    await expireOn(other, 'a');
    await heir.call('CLUSTER', 'FAILOVER');
    const isHeard = ({ address, state }) => address.endsWith(`:${heir.port}`) && state === 'up';
    await until(() => app.status().nodes.some(isHeard), PATIENT);
    await expireOn(heir, 'b');
  } finally {
    frozen.resume();
  }

  await cluster.settled();
  await following(app, await cluster.primaries());
  expect(reasons(app)).toEqual(['failover']);
});

// Only Valkey can be made to drop every packet of the cluster bus.
(serverVersion.isValkey ? test : test.skip)(
  'a primary that is cut off from the others is not believed',
  async () => {
    const shop = await startWithCoupons({ connection: template(cluster) });
    // The first is the one that the module asks for the slots.
    const asked = cluster.nodes.find(({ port }) =>
      shop.status().nodes[0].address.endsWith(`:${port}`),
    );
    const heir = await replicaOf(asked);
    const others = (await cluster.primaries()).filter((node) => node !== asked);
    await caughtUp(heir, asked);
    await asked.call('CONFIG', 'SET', 'cluster-node-timeout', 500);
    await asked.call('DEBUG', 'DROP-CLUSTER-PACKET-FILTER', -2);

    await heir.call('CLUSTER', 'FAILOVER', 'TAKEOVER');

    await following(shop, [...others, heir]);
    await expectBothHandlersToWork(
      shop,
      cluster.client({}, [{ host: heir.host, port: heir.port }]),
      'a',
    );
    expect(reasons(shop)).toEqual(['failover']);
    await asked.restart();
    await cluster.settled();
  },
);

// Last, since it leaves the cluster a node short.
test('a killed primary is replaced with one gap, and what fell due meanwhile is delivered', async () => {
  const shop = await startWithCoupons({ connection: template(cluster) });
  // The worst one to lose: it holds the registry and the index too.
  const victim = await cluster.ownerOf(await cluster.slotOf('{groups}'));
  const heir = await replicaOf(victim);
  await caughtUp(heir, victim);
  const [coupons, orders] = [names('coupon:', 30), names('order:', 30)];
  const client = cluster.client();
  await Promise.all(orders.map((key) => shop.keys.set(key, key, { ttlMs: 1500 })));
  await Promise.all(coupons.map((key) => client.set(key, 1, 'PX', 1500)));
  await caughtUp(heir, victim);

  await victim.kill();
  await until(() => shop.status().state === 'degraded');
  await cluster.failover(heir);

  await following(shop, await cluster.primaries());
  // At least once: on a slow machine the victim may have died between a call and its receipt.
  await until(() => orders.every((key) => shop.orders.keys().includes(key)), PATIENT);
  expect(shop.orders.events.filter(({ key, value }) => key !== value)).toEqual([]);
  await until(() => coupons.every((key) => shop.coupons.keys().includes(key)), PATIENT);
  await expectBothHandlersToWork(shop, cluster.client(), 'after');
  expect(await flagsOf(heir)).toBe(DEFAULT_FLAGS);
  expect(reasons(shop)).toEqual(['failover']);
});
