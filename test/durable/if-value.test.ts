// What only a real server can show. testing/parity-if-value.test.ts has the rest.
import { setTimeout as pause } from 'node:timers/promises';
import { until } from '../support/index.js';
import { durable, HOUR, NOW } from '../testing/handlers.js';
import { onRedis, useServers } from '../testing/worlds.js';
import { holds, keysOf, ORDERS, snapshot } from './shop.js';

async function expectNoMatch(keys, ifValue) {
  expect(await keys.expire('order:1', NOW, { ifValue })).toBe(false);
  expect(await keys.extend('order:1', 1000, { ifValue })).toBeUndefined();
  expect(await keys.cancel('order:1', { ifValue })).toBe(false);
}

describe.each(['standalone', 'Cluster'])('ifValue on %s', (topology) => {
  const site = useServers(topology);

  /** A Cluster's index is left out: it only says when to look, and is told before the answer. */
  async function everything() {
    const keys = (await Promise.all(site.primaries.map(snapshot))).flat();
    return keys.filter(([name]) => !name.endsWith('/index'));
  }

  test.each([
    ['an entry', (keys) => keys.set('order:1', 'ann', HOUR)],
    ['a key that has no TTL yet', () => site.client.set('order:1', 'ann')],
  ])('a mismatch writes nothing, for %s', async (_, write) => {
    await (await onRedis(site, [durable()])).app.close();
    const { keys } = await onRedis(site, []);
    await write(keys);
    const before = await everything();

    await expectNoMatch(keys, 'bob');

    expect(await everything()).toEqual(before);
    expect(await keys.expire('order:1', HOUR, { ifValue: 'ann' })).toBe(true);
  });

  test('a key that exists is judged by itself, not by an older copy', async () => {
    const { keys } = await onRedis(site, [durable({ watch: false })]);
    await keys.set('order:1', 'ann', HOUR);
    await site.client.set('order:1', 'bob', 'KEEPTTL');

    await expectNoMatch(keys, 'ann');
    expect(await keys.cancel('order:1', { ifValue: 'bob' })).toBe(true);
  });

  test('a key that another client has deleted does not match', async () => {
    await (await onRedis(site, [durable()])).app.close();
    const { keys } = await onRedis(site, []);
    await keys.set('order:1', 'ann', HOUR);
    await site.client.del('order:1');

    await expectNoMatch(keys, 'ann');
  });

  test('a hash does not match, before or after its eviction', async () => {
    const shop = await onRedis(site, [durable()]);
    await site.client.hset('order:1', 'ann', 'ann');
    await shop.keys.expire('order:1', HOUR);

    for (const ifValue of ['ann', '']) await expectNoMatch(shop.keys, ifValue);
    await shop.evict('order:1');
    for (const ifValue of ['ann', '']) await expectNoMatch(shop.keys, ifValue);

    expect(await shop.keys.get('order:1')).toMatchObject({ value: { ann: 'ann' } });
  });

  test.each(['ann', ''])('an evicted key without a copy does not match "%s"', async (value) => {
    const shop = await onRedis(site, [durable({ value: false })]);
    await shop.keys.set('order:1', value, HOUR);
    await shop.evict('order:1');

    await expectNoMatch(shop.keys, value);
    expect(await shop.keys.cancel('order:1')).toBe(true);
  });

  test("one group's copy of an evicted key is enough", async () => {
    const groups = [durable({ group: 'a', value: false }), durable({ group: 'b' })];
    const shop = await onRedis(site, groups);
    await shop.keys.set('order:1', 'ann', HOUR);
    await shop.evict('order:1');

    expect(await shop.keys.cancel('order:1', { ifValue: 'ann' })).toBe(true);
    for (const group of ['a', 'b']) await holds(shop, {}, group);
  });

  test("a buyer who releases near the deadline never deletes the next one's hold", async () => {
    const lapses = durable();
    const [ann, bob] = [await onRedis(site, [lapses]), await onRedis(site, [])];

    const race = async (key, at) => {
      await ann.keys.set(key, 'ann', { ttlMs: 100 });
      const [isReleased] = await Promise.all([
        pause(80 + (at % 40)).then(() => ann.keys.cancel(key, { ifValue: 'ann' })),
        until(() => bob.keys.setIfAbsent(key, 'bob', HOUR), { intervalMs: 1 }),
      ]);
      return isReleased;
    };
    const released = await Promise.all(ORDERS.map(race));

    const holders = await Promise.all(ORDERS.map((key) => site.client.get(key)));
    expect(holders).toEqual(ORDERS.map(() => 'bob'));
    await holds(ann, { scheduled: ORDERS.length });
    expect(keysOf(lapses.events)).toEqual(ORDERS.filter((_, at) => !released[at]));
  });
});
