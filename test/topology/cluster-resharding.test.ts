import { RedisCluster, serverVersion, until } from '../support/index.js';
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

const testAtomic = serverVersion.atLeast('8.4') ? test : test.skip;

let cluster;

beforeAll(async () => {
  cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
});
beforeEach(() => reset(cluster));

/** The slot of a hash tag, and a primary that does not have it. */
async function routeFor(tag) {
  const slot = await cluster.slotOf(tag);
  const source = await cluster.ownerOf(slot);
  return { slot, target: cluster.nodes.find((node) => node !== source) };
}

/** Writes plain keys, durable ones, and durable ones of another client, all into one slot. */
async function fillSlot(shop, client, tag, ttlMs) {
  const [coupons, own, adopted] = ['coupon:', 'order:own:', 'order:adopted:'].map((start) =>
    names(start + tag, 10),
  );
  await Promise.all([
    ...[...coupons, ...adopted].map((key) => client.set(key, key, 'PX', ttlMs)),
    ...own.map((key) => shop.keys.set(key, key, { ttlMs })),
  ]);
  return { coupons, orders: [...own, ...adopted] };
}

async function expectSlotDelivered(shop, { coupons, orders }) {
  await expectCalls(shop.coupons, coupons);
  await expectCalls(shop.orders, orders);
}

test('deadlines that are pending move with their slots, without a gap', async () => {
  const shop = await startWithCoupons({ connection: template(cluster) });
  const client = cluster.client();
  const routes = await Promise.all(['{a}', '{b}', '{groups}'].map(routeFor));
  const soon = await fillSlot(shop, client, '{a}', 1500);
  const { orders: later } = await fillSlot(shop, client, '{b}', HOUR_MS);

  for (const { slot, target } of routes) await cluster.moveSlots([slot], target);

  await expectSlotDelivered(shop, soon);
  await until(async () => (await shop.groups.stats('orders')).scheduled === later.length);
  for (const key of later) expect(await shop.keys.expire(key, { ttlMs: 1 })).toBe(true);
  await expectCalls(shop.orders, later);
  expect(reasons(shop)).toEqual([]);
});

test('a slot that is stuck midway cancels nothing and holds up no other', async () => {
  const shop = await startWithCoupons({ connection: template(cluster) });
  const client = cluster.client();
  const { slot, target } = await routeFor('{c}');
  const { orders: later } = await fillSlot(shop, client, '{c}:later', HOUR_MS);
  const soon = await fillSlot(shop, client, '{c}:soon', 500);
  let waiting = Promise.resolve();

  await cluster.moveSlots([slot], target, {
    async midway() {
      await expectCalls(shop.coupons, soon.coupons);
      waiting = shop.keys.set('order:{c}:waiting', 'x', { ttlMs: 1 });
      await expectBothHandlersToWork(shop, client, 'midway');
    },
  });

  await waiting;
  await expectCalls(shop.orders, [...soon.orders, 'order:{c}:waiting']);
  await until(async () => (await shop.groups.stats('orders')).scheduled === later.length);
  expect(shop.orders.keys().filter((key) => later.includes(key))).toEqual([]);
  expect(reasons(shop)).toEqual([]);
});

test("a boot beside a stuck slot adopts the other slots' keys", async () => {
  const first = await startWithCoupons({ connection: template(cluster) });
  const client = cluster.client();
  const { slot, target } = await routeFor('{d}');
  await fillSlot(first, client, '{d}', HOUR_MS);
  await first.app.close();
  // More than a scan takes in one step.
  await Promise.all(names('filler:', 6000).map((key) => client.set(key, 1)));
  const strangers = names('order:stranger:', 30);
  await Promise.all(strangers.map((key) => client.set(key, key, 'PX', HOUR_MS)));
  const records = async () => {
    const found = cluster.nodes.map((node) => node.call('KEYS', 'keyspace:*/orders/records'));
    return (await Promise.all(found)).flat();
  };

  await cluster.moveSlots([slot], target, {
    async midway() {
      await startWithCoupons({ connection: template(cluster) });
      await until(async () => (await records()).length > strangers.length, PATIENT);
    },
  });

  expect(await records()).toHaveLength(strangers.length + 1);
});

test('durable work goes on while the slot of the registry is stuck', async () => {
  const shop = await startWithCoupons({ connection: template(cluster) });
  const { slot, target } = await routeFor('{groups}');

  await cluster.moveSlots([slot], target, {
    midway: () => expectBothHandlersToWork(shop, cluster.client(), 'midway'),
  });

  expect(shop.status()).toMatchObject({ state: 'up', problems: [] });
});

testAtomic('deadlines move with an atomic slot migration', async () => {
  const shop = await startWithCoupons({ connection: template(cluster) });
  const client = cluster.client();
  const { slot, target } = await routeFor('{e}');
  const { orders: later } = await fillSlot(shop, client, '{e}:later', HOUR_MS);
  const soon = await fillSlot(shop, client, '{e}:soon', 3000);

  await cluster.moveSlotAtomically(slot, target);

  await expectSlotDelivered(shop, soon);
  await until(async () => (await shop.groups.stats('orders')).scheduled === later.length);
  expect(reasons(shop)).toEqual([]);
});

test('a primary that joins silently is followed with one gap, and let go with its last slot', async () => {
  const shop = await startWithCoupons({ connection: template(cluster) });
  const client = cluster.client();
  const founders = [...cluster.nodes];
  const added = await cluster.addPrimary();
  await stopActiveExpiry(cluster);
  const [empty, filled] = [await cluster.slotOf('{f}'), await cluster.slotOf('{g}')];

  // No key lies in this slot, so no redirection can hint at the newcomer.
  await cluster.moveSlots([empty], added);
  await following(shop, cluster.nodes);
  expect(await flagsOf(added)).toBe(DEFAULT_FLAGS);

  const pending = await fillSlot(shop, client, '{g}', 1000);
  await cluster.moveSlots([filled], added);
  await expectSlotDelivered(shop, pending);
  await expectBothHandlersToWork(shop, client, '{f}');
  expect(reasons(shop)).toEqual(['failover']);

  await cluster.moveSlots([empty, filled], founders[0]);
  await following(shop, founders);
  await expectBothHandlersToWork(shop, client, '{g}:back');
  expect(reasons(shop)).toEqual(['failover', 'disconnected']);
});
