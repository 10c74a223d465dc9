import { OnKeyDeleted, OnKeyExpired, OnKeySet } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisCluster, RedisServer, TcpProxy, until } from '../support/index.js';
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
  sorted,
  startWithCoupons,
  template,
} from './shop.js';

let cluster;
let primaries;

beforeAll(async () => {
  cluster = await RedisCluster.start({ replicas: 1, nodeTimeoutMs: 30_000 });
  primaries = await cluster.primaries();
});
beforeEach(() => reset(cluster));

test('300 of 300 expiries come once each, with no help from active expiry', async () => {
  const connection = template(cluster);
  const shop = await startWithCoupons({ connection });

  await expectBothHandlersToWork(shop, cluster.client(), 'first', 300);
  await expectBothHandlersToWork(shop, cluster.client(), 'marker');

  expect(shop.coupons.events).toHaveLength(330);
  expect(shop.orders.events).toHaveLength(330);
  expect(shop.allGaps.map(({ reason }) => reason)).toEqual(['startup']);
  expect(connection.status).toBe('wait');
});

test('deadlines from before the boot are found on every primary', async () => {
  const client = cluster.client();
  const [coupons, orders] = [names('coupon:', 30), names('order:', 30)];
  await Promise.all(coupons.map((key) => client.set(key, 1, 'PX', 1)));
  await Promise.all(orders.map((key) => client.set(key, 1, 'PX', HOUR_MS)));

  const shop = await startWithCoupons({ connection: template(cluster) });

  await expectCalls(shop.coupons, coupons);
  await until(async () => (await shop.groups.stats('orders')).scheduled === 30);
});

test('flags are set on every primary, and on no replica', async () => {
  const shop = await startWithCoupons({ connection: template(cluster) });

  await following(shop, primaries);
  for (const node of cluster.nodes) {
    expect(await flagsOf(node)).toBe(primaries.includes(node) ? DEFAULT_FLAGS : '');
  }
});

test('one primary with too few flags fails the boot, by its address', async () => {
  await primaries[2].call('CONFIG', 'SET', 'notify-keyspace-events', 'Kl');

  await expect(startWithCoupons({ connection: template(cluster) })).rejects.toMatchObject({
    code: 'MISCONFIGURED',
    message: expect.stringContaining(`:${primaries[2].port}`),
  });
});

test('writes and deletions come once each, in order', async () => {
  const changes = recorder([OnKeySet('item:*'), OnKeyDeleted('item:*')]);
  await startApp({ connection: template(cluster) }, [changes]);
  const client = cluster.client();
  const keys = names('item:', 30);

  await Promise.all(keys.map((key) => client.pipeline().set(key, 1).del(key).set(key, 2).exec()));

  await changes.received(90);
  for (const key of keys) {
    const types = changes.events.filter((event) => event.key === key).map(({ type }) => type);
    expect(types).toEqual(['set', 'del', 'set']);
  }
});

test('seeds that are all replicas lead to the primaries', async () => {
  const seeds = (await cluster.replicas()).map(({ host, port }) => ({ host, port }));
  const shop = await startWithCoupons({
    connection: template(cluster, { scaleReads: 'slave' }, seeds),
  });

  await following(shop, primaries);
  await expectBothHandlersToWork(shop, cluster.client(), 'a');
});

test('seeds may be URLs or host names', async () => {
  const { host, port } = primaries[0];
  const dnsLookup = (_name, found) => found(null, host);

  for (const seed of [`redis://${host}:${port}`, { host: 'seed.invalid', port }]) {
    const app = await startApp({ connection: template(cluster, { dnsLookup }, [seed]) });
    expect(app.status().nodes).toHaveLength(3);
  }
});

test('a seed that is no Cluster node fails the boot with the cause', async () => {
  const { host, port } = await RedisServer.start();

  await expect(
    startWithCoupons({ connection: template(cluster, {}, [{ host, port }]) }),
  ).rejects.toThrow(/cluster support disabled/);
});

test.each(['table', 'function'])('a natMap %s leads to every primary', async (form) => {
  const proxies = await Promise.all(cluster.nodes.map((node) => TcpProxy.start(node)));
  const seeds = proxies.map(({ host, port }) => ({ host, port }));
  const table = Object.fromEntries(
    cluster.nodes.map(({ host, port }, index) => [`${host}:${port}`, seeds[index]]),
  );
  const natMap = form === 'table' ? table : (address) => table[address] ?? null;
  const shop = await startWithCoupons({ connection: template(cluster, { natMap }, seeds) });

  await following(shop, proxies.slice(0, 3));
  await expectBothHandlersToWork(shop, cluster.client(), 'a');
});

test.each([
  ['app:', { keyPrefix: 'app:' }],
  ['app:', { redisOptions: { keyPrefix: 'app:' } }],
  ['{app}:', { keyPrefix: '{app}:' }],
])('keys are relative to the keyPrefix %s of %j', async (prefix, options) => {
  const everything = recorder(OnKeyExpired());
  const shop = await startWithCoupons({ connection: template(cluster, options) }, [everything]);
  const [outside, inside] = [cluster.client(), cluster.client(options)];
  await outside.set('coupon:outside', 1, 'PX', 1);
  await until(async () => !(await outside.exists('coupon:outside')));
  await inside.set('order:adopted', 'theirs', 'PX', HOUR_MS);
  await until(async () => (await shop.groups.stats('orders')).scheduled === 1);
  await inside.pexpire('order:adopted', 50);

  await expectBothHandlersToWork(shop, inside, 'a');

  await expectCalls(shop.orders, ['order:adopted']);
  await everything.received(61);
  expect(sorted(everything.keys())).toEqual(
    sorted([...shop.coupons.keys(), ...shop.orders.keys()]),
  );
  expect(shop.coupons.events).toHaveLength(30);
  const stored = (await Promise.all(primaries.map((node) => node.call('KEYS', '*')))).flat();
  expect(stored.filter((key) => !key.startsWith(prefix))).toEqual([]);
});

test('FLUSHALL on every primary is reported, and the groups register again', async () => {
  const shop = await startWithCoupons({ connection: template(cluster) });
  await shop.keys.set('order:flushed', 'x', { ttlMs: HOUR_MS });

  await Promise.all(primaries.map((node) => node.call('FLUSHALL')));

  await until(() => shop.gaps().length > 0, PATIENT);
  await until(async () => (await shop.groups.list()).includes('orders'));
  await expectBothHandlersToWork(shop, cluster.client(), 'a');
  expect(new Set(reasons(shop))).toEqual(new Set(['flush']));
  expect(await shop.groups.stats('orders')).toMatchObject({ scheduled: 0, dead: 0 });
});
