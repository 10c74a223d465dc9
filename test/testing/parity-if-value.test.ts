import { durable, has, HOUR, HOUR_MS, NOW } from './handlers.js';
import { describeWorlds } from './worlds.js';

const LONG = 'x'.repeat(5000);
const TOO_LATE = [false, undefined, false];

async function tryAll(keys, key, ifValue) {
  return [
    await keys.expire(key, NOW, { ifValue }),
    await keys.extend(key, 1000, { ifValue }),
    await keys.cancel(key, { ifValue }),
  ];
}

describeWorlds(['memory', 'standalone', 'Cluster'], (start) => {
  describe.each([
    ['that exists', false],
    ['that was evicted', true],
  ])('ifValue, for a key %s,', (_, isEvicted) => {
    test.each([
      ['a string', 'thé', 'thé', ['the', 'thé ', 'th', '']],
      ['a string by its bytes', 'thé', Buffer.from('thé'), [Buffer.from('thé', 'latin1')]],
      ['bytes', Buffer.of(0xff, 0), Buffer.of(0xff, 0), [Buffer.of(0xfe, 0), '\ufffd\0']],
      ['the empty string', '', '', [' ', Buffer.of(0)]],
      ['a number as text', '1', '1', ['1.0', '01']],
      ['a long value', `${LONG}a`, `${LONG}a`, [`${LONG}b`, LONG, '']],
    ])('matches %s, and nothing else', async (_, value, same, others) => {
      const orders = durable();
      const { keys, groups, ...world } = await start([orders]);
      const at = (await world.now()) + HOUR_MS;
      for (const key of ['order:1', 'order:2']) await keys.set(key, value, { at: new Date(at) });
      if (isEvicted) for (const key of ['order:1', 'order:2']) await world.evict(key);

      for (const other of others) expect(await tryAll(keys, 'order:1', other)).toEqual(TOO_LATE);
      expect(await keys.get('order:1')).toMatchObject({ expiresAt: new Date(at) });

      expect(await keys.extend('order:1', 5, { ifValue: same })).toEqual(new Date(at + 5));
      expect(await keys.expire('order:1', NOW, { ifValue: same })).toBe(true);
      expect(await keys.cancel('order:2', { ifValue: same })).toBe(true);
      await world.reach(() => has(groups, 'orders'));
      expect(orders.events).toMatchObject([{ key: 'order:1', valueBuffer: Buffer.from(value) }]);
    });
  });

  test('ifValue matches no key that is unknown or over', async () => {
    const orders = durable();
    const { keys, groups, ...world } = await start([orders]);
    await groups.pause('orders');
    await keys.set('order:over', 'ann', { ttlMs: 5 });
    await world.pass(5);

    expect(await tryAll(keys, 'order:unknown', '')).toEqual(TOO_LATE);
    expect(await tryAll(keys, 'order:over', 'ann')).toEqual(TOO_LATE);
    await groups.resume('orders');
    await world.reach(() => has(groups, 'orders'));
    expect(orders.keys()).toEqual(['order:over']);
  });

  test("ifValue keeps a lapsed holder off the next one's key", async () => {
    const orders = durable();
    const { keys, groups, ...world } = await start([orders]);
    await groups.pause('orders');
    await keys.set('order:1', 'ann', NOW);
    await keys.setIfAbsent('order:1', 'bob', HOUR);

    expect(await tryAll(keys, 'order:1', 'ann')).toEqual(TOO_LATE);
    expect(await keys.cancel('order:1', { ifValue: 'bob' })).toBe(true);
    await groups.resume('orders');
    await world.reach(() => has(groups, 'orders'));
    expect(orders.events).toMatchObject([{ value: 'ann' }]);
  });

  test('ifValue needs no copy of a key that exists', async () => {
    const { keys } = await start([durable({ value: false })]);
    await keys.set('order:1', 'ann', HOUR);

    expect(await tryAll(keys, 'order:1', '')).toEqual(TOO_LATE);
    expect(await keys.cancel('order:1', { ifValue: 'ann' })).toBe(true);
  });

  test('calls with and without ifValue each get their own answer, when made at once', async () => {
    const { keys, groups } = await start([durable()]);
    const names = Array.from({ length: 60 }, (_, at) => `order:{one}${at}`);
    await Promise.all(names.map((key) => keys.set(key, key, HOUR)));
    const conditionOf = (key, at) => [undefined, { ifValue: key }, { ifValue: 'other' }][at % 3];

    const answers = await Promise.all(
      names.map((key, at) => keys.cancel(key, conditionOf(key, at))),
    );

    expect(answers).toEqual(names.map((_, at) => at % 3 < 2));
    expect(await has(groups, 'orders', { scheduled: 20 })).toBe(true);
  });

  test('ifValue is what its Buffer held at the call', async () => {
    const { keys } = await start([durable()]);
    await keys.set('order:1', 'ann', HOUR);
    const ifValue = Buffer.from('bob');

    const answer = keys.cancel('order:1', { ifValue });
    ifValue.write('ann');

    expect(await answer).toBe(false);
  });

  test('ifValue counts as a getter too', async () => {
    const { keys } = await start([durable()]);
    await keys.set('order:1', 'ann', HOUR);
    class Condition {
      get ifValue() {
        return 'bob';
      }
    }

    expect(await keys.cancel('order:1', new Condition())).toBe(false);
  });
});
