import { jest } from '@jest/globals';
import { RedisSentinelSet, reservePort, onCleanup, TcpProxy, until } from '../support/index.js';
import {
  DEFAULT_FLAGS,
  expectBothHandlersToWork,
  expectCalls,
  flagsOf,
  HOUR_MS,
  names,
  PATIENT,
  reasons,
  startWithCoupons,
  stopActiveExpiry,
} from './shop.js';

test.each([
  ['a manual failover', 'failover', 30_000],
  ['a killed primary', 'killPrimary', 2000],
])(
  'after %s the new primary is configured and heard, with one gap',
  async (_, fault, downAfterMs) => {
    const set = await RedisSentinelSet.start({ downAfterMs });
    await stopActiveExpiry(set);
    const shop = await startWithCoupons({ connection: set.connection });
    const [old, heir] = set.nodes;
    const [own, adopted] = [names('order:own:', 10), names('order:adopted:', 10)];
    await Promise.all(own.map((key) => shop.keys.set(key, key, { ttlMs: HOUR_MS })));
    await Promise.all(adopted.map((key) => old.call('SET', key, key, 'PX', HOUR_MS)));
    await old.call('SET', 'coupon:pending', 1, 'PX', HOUR_MS);
    await until(async () => (await shop.groups.stats('orders')).scheduled === 20);
    expect(await flagsOf(heir)).toBe('');
    const startedAt = Date.now();

    await set[fault]();

    await until(() => shop.gaps().length > 0, PATIENT);
    expect(await flagsOf(heir)).toBe(DEFAULT_FLAGS);
    await until(() => !shop.status().scanning);
    expect(shop.status().deadlines).toBe(1);
    await Promise.all([...own, ...adopted].map((key) => heir.call('PEXPIRE', key, 50)));
    await expectCalls(shop.orders, [...own, ...adopted]);
    await expectBothHandlersToWork(shop, heir.client(), 'after');
    expect(shop.orders.events.filter(({ key, value }) => key !== value)).toEqual([]);
    expect(reasons(shop)).toEqual(['failover']);
    expect(shop.gaps()[0].from.getTime()).toBeLessThanOrEqual(startedAt);
    expect(shop.status().state).toBe('up');
  },
);

describe('with one set', () => {
  let set;

  beforeAll(async () => {
    set = await RedisSentinelSet.start({ downAfterMs: 30_000 });
  });

  test('a Sentinel that is down is passed over in silence, and a template for replicas leads to the primary', async () => {
    const printed = jest.spyOn(console, 'error');
    onCleanup(() => printed.mockRestore());
    const { port, release } = await reservePort();
    onCleanup(release);
    const sentinels = [{ host: set.sentinels[0].host, port }, ...set.connection.sentinels];

    const shop = await startWithCoupons({
      connection: set.client({ sentinels, role: 'slave', lazyConnect: true }),
    });

    await expectBothHandlersToWork(shop, set.nodes[0].client(), 'a');
    expect(shop.status().nodes).toMatchObject([{ address: set.name, state: 'up' }]);
    expect(printed).not.toHaveBeenCalled();
  });

  test('Sentinels that are silent are passed over, and not asked first again', async () => {
    const silent = await Promise.all([1, 2, 3].map(() => TcpProxy.start(set.sentinels[0])));
    for (const proxy of silent) proxy.freeze();
    const sentinels = [
      ...silent.map(({ host, port }) => ({ host, port })),
      ...set.connection.sentinels,
    ];

    const shop = await startWithCoupons({
      connection: { ...set.connection, sentinels },
      bootTimeoutMs: 30_000,
    });

    await expectBothHandlersToWork(shop, set.nodes[0].client(), 'c');
  });

  test('a name that Sentinel does not know fails the boot', async () => {
    const connection = { ...set.connection, name: 'unknown' };

    await expect(startWithCoupons({ connection, bootTimeoutMs: 300 })).rejects.toThrow(
      /Redis at unknown/,
    );
  });

  test('a failover is followed after Sentinel has restarted', async () => {
    const shop = await startWithCoupons({ connection: set.connection });
    const [sentinel] = set.sentinels;
    const isListenedTo = async () => (await sentinel.call('CLIENT', 'LIST')).includes(' sub=1 ');
    await until(isListenedTo);
    await sentinel.restart();
    await until(isListenedTo, PATIENT);

    const heir = await set.failover();

    await until(() => reasons(shop).includes('failover'), PATIENT);
    await expectBothHandlersToWork(shop, heir.client(), 'b');
  });
});

test('a Sentinel that it has learnt of serves when the configured one is gone', async () => {
  const set = await RedisSentinelSet.start({ sentinels: 2, downAfterMs: 30_000 });
  const shop = await startWithCoupons({
    connection: { ...set.connection, sentinels: set.connection.sentinels.slice(0, 1) },
  });

  await set.sentinels[0].kill();
  await set.nodes[0].call('CLIENT', 'KILL', 'TYPE', 'pubsub');

  await until(() => shop.gaps().length > 0, PATIENT);
  await expectBothHandlersToWork(shop, set.nodes[0].client(), 'a');
});
