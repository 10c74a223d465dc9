import { RetryLater, UnrecoverableError } from '../../lib/index.js';
import { inTime } from '../support/index.js';
import { durable, fail, has, HOUR, HOUR_MS, MINUTE_MS, NOW, reminder } from './handlers.js';
import { describeWorlds } from './worlds.js';

const BEFORE_MS = 10 * MINUTE_MS;
/** Less than `beforeMs` is left, and more than any test takes. */
const NEAR = { ttlMs: 5 * MINUTE_MS };

describeWorlds(['memory', 'standalone', 'Cluster'], (start) => {
  test('a reminder comes once, never early, and the expiry follows it', async () => {
    let calledAt;
    const reminders = reminder({}, async () => (calledAt = await world.now()));
    const orders = durable();
    const { keys, groups, ...world } = await start([reminders, orders]);
    const at = new Date((await world.now()) + BEFORE_MS + 150);

    await keys.set('order:1', 'tea', { at });
    await world.pass(150);
    await world.reach(() => has(groups, 'remind'));

    const event = { type: 'expiring', params: { id: '1' }, value: 'tea', expiresAt: at };
    expect(reminders.events).toMatchObject([{ ...event, attempt: 1, inDoubt: false }]);
    expect(reminders.events[0]).not.toHaveProperty('expiredAt');
    expect(calledAt).toBeGreaterThanOrEqual(at - BEFORE_MS);
    expect(await groups.entries('remind', { key: 'order:1' })).toEqual({ items: [] });
    await keys.expire('order:1', NOW);
    await world.reach(() => orders.events.length === 1);
    expect([reminders.events.length, world.status().counters.dropped]).toEqual([1, 0]);
  });

  test('a new deadline moves it, and cancel() stops it', async () => {
    const reminders = reminder();
    const { keys, groups, reach } = await start([reminders]);
    for (const id of ['moved', 'cancelled', 'extended']) await keys.set(`order:${id}`, id, HOUR);

    expect(await keys.cancel('order:cancelled')).toBe(true);
    const expiresAt = await keys.extend('order:extended', HOUR_MS);
    await keys.expire('order:moved', NEAR);
    await reach(() => has(groups, 'remind', { scheduled: 1 }));

    expect(reminders.events).toMatchObject([{ value: 'moved' }]);
    expect((await groups.entries('remind')).items).toMatchObject([
      { key: 'order:extended', expiresAt, nextAt: new Date(expiresAt - BEFORE_MS) },
    ]);
  });

  test('once it has fired, only a deadline beyond beforeMs or a new key arms it', async () => {
    const reminders = reminder();
    const { keys, groups, reach } = await start([reminders]);
    const valuesAfter = async (...steps) => {
      for (const step of steps) await step();
      await reach(() => has(groups, 'remind'));
      return reminders.events.splice(0).map(({ value }) => value);
    };
    const set = (value, deadline) => () => keys.set('order:1', value, deadline);
    const expire = (deadline) => () => keys.expire('order:1', deadline);

    expect(await valuesAfter(set('a', NEAR))).toEqual(['a']);
    expect(await valuesAfter(set('b', NEAR), () => keys.extend('order:1', 1000))).toEqual([]);
    expect(await keys.setIfAbsent('order:1', 'x', NEAR)).toBe(false);
    expect(await valuesAfter(expire(HOUR), expire(NEAR))).toEqual(['b']);
    expect(await valuesAfter(() => keys.cancel('order:1'), set('c', NEAR))).toEqual(['c']);
    expect(await valuesAfter(expire(NOW), set('d', NEAR))).toEqual(['d']);
  });

  test('groups have their own beforeMs for one key', async () => {
    const [early, late] = [reminder(), reminder({ group: 'late', beforeMs: MINUTE_MS })];
    const { keys, groups, reach } = await start([early, late]);

    await keys.set('order:1', '', NEAR);
    await reach(() => has(groups, 'remind'));
    expect([early.events.length, late.events.length]).toEqual([1, 0]);
    await keys.expire('order:1', { ttlMs: MINUTE_MS - 1 });
    await reach(() => has(groups, 'late'));
    expect([early.events.length, late.events.length]).toEqual([1, 1]);
  });

  test('one that waited in a paused group has the latest value, or is dropped', async () => {
    const reminders = reminder();
    const { keys, groups, ...world } = await start([reminders]);
    await groups.pause('remind');

    await keys.set('order:1', 'old', NEAR);
    await keys.set('order:1', 'new', NEAR);
    await keys.set('order:late', '', { ttlMs: 5 });
    await keys.set('order:past', '', NOW);
    await world.pass(5);
    await groups.resume('remind');
    await world.reach(() => has(groups, 'remind'));

    expect(reminders.events).toMatchObject([{ key: 'order:1', value: 'new' }]);
    expect(world.status().counters.dropped).toBe(2);
  });

  test('a waiting retry follows its key', async () => {
    let isBroken = true;
    const reminders = reminder({ backoffMs: MINUTE_MS }, () => isBroken && fail());
    const { keys, groups, reach } = await start([reminders]);
    for (const id of ['cancelled', 'far', 'near']) await keys.set(`order:${id}`, id, NEAR);
    await reach(() => has(groups, 'remind', { retrying: 3 }));
    const { id } = reminders.events.splice(0).find(({ value }) => value === 'near');

    expect(await keys.cancel('order:cancelled')).toBe(true);
    await keys.expire('order:far', HOUR);
    const expiresAt = await keys.extend('order:near', 1000);
    isBroken = false;
    expect(await groups.retry('remind')).toBe(1);
    await reach(() => has(groups, 'remind', { scheduled: 1 }));

    expect(reminders.events).toMatchObject([{ id, attempt: 2, expiresAt }]);
    const { items } = await groups.entries('remind');
    expect(items).toMatchObject([{ key: 'order:far', state: 'scheduled', attempts: 0 }]);
  });

  test('a waiting retry is dropped at a deadline that was brought forward', async () => {
    const reminders = reminder({ backoffMs: 2 * MINUTE_MS }, fail);
    const { keys, groups, ...world } = await start([reminders]);
    await keys.set('order:1', '', NEAR);
    await world.reach(() => has(groups, 'remind', { retrying: 1 }));

    await keys.expire('order:1', { ttlMs: 20 });
    await world.pass(20);
    await world.reach(() => has(groups, 'remind'));

    expect([reminders.events.length, world.status().counters.dropped]).toEqual([1, 1]);
  });

  test('one that is discarded while due counts as fired', async () => {
    const reminders = reminder();
    const { keys, groups, reach } = await start([reminders]);
    await groups.pause('remind');
    await keys.set('order:1', 'spared', NEAR);
    await reach(() => has(groups, 'remind', { due: 1 }));
    const [{ id }] = (await groups.entries('remind')).items;

    expect([await groups.discard('remind', id), await groups.discard('remind', id)]).toEqual([
      1, 0,
    ]);
    await keys.extend('order:1', 1000);
    await groups.resume('remind');
    await reach(() => has(groups, 'remind'));
    expect(reminders.events).toEqual([]);

    await keys.set('order:1', 'armed again', HOUR);
    await keys.expire('order:1', NEAR);
    await reach(() => has(groups, 'remind'));
    expect(reminders.events).toMatchObject([{ value: 'armed again' }]);
  });

  test('a retry that would come after the deadline is dropped and counted', async () => {
    const { reminders, world } = await inTime(1500, async (ttlMs) => {
      const group = `remind-${ttlMs}`;
      const reminders = reminder({ group, backoffMs: HOUR_MS }, ({ key }) => {
        throw key === 'order:1' ? new Error('no luck') : new RetryLater(HOUR_MS);
      });
      const { keys, groups, ...world } = await start([reminders]);

      for (const id of [1, 2]) await keys.set(`order:${id}`, '', { ttlMs });
      await world.pass(ttlMs);
      await world.reach(() => has(groups, group));
      return reminders.events.length >= 2 && { reminders, world };
    });

    expect(reminders.events).toHaveLength(2);
    expect(world.errors()).toMatchObject([{ isFinal: true }]);
    expect(world.status().counters.dropped).toBe(2);
  });

  test('a dead letter stays to be seen, and is replayed only while it has a point', async () => {
    const reminders = reminder({}, () => {
      if (reminders.events.length <= 3) throw new UnrecoverableError('never');
    });
    const { keys, groups, reach } = await start([reminders]);
    for (const id of ['cancelled', 'over', 'near']) await keys.set(`order:${id}`, id, NEAR);
    await reach(() => has(groups, 'remind', { dead: 3 }));

    await keys.cancel('order:cancelled');
    await keys.expire('order:over', NOW);
    const expiresAt = await keys.extend('order:near', 1000);
    expect(await groups.replay('remind')).toBe(3);
    await reach(() => has(groups, 'remind'));

    expect(reminders.events.slice(3)).toMatchObject([{ value: 'near', expiresAt }]);
  });

  test('a handler that extends its own key is reminded again, and not retried', async () => {
    const reminders = reminder({ backoffMs: 0 }, async ({ key }) => {
      await keys.extend(key, HOUR_MS);
      fail();
    });
    const { keys, groups, reach } = await start([reminders]);

    for (const count of [1, 2]) {
      await keys.set('order:1', 'tea', NEAR);
      await reach(
        async () =>
          reminders.events.length === count && has(groups, 'remind', { scheduled: 1, retrying: 0 }),
      );
    }

    expect(reminders.events.map(({ attempt }) => attempt)).toEqual([1, 1]);
    expect(reminders.events[0].id).not.toBe(reminders.events[1].id);
  });

  test('an evicted key still gets its reminder, once', async () => {
    const reminders = reminder();
    const { keys, groups, ...world } = await start([reminders]);
    await keys.set('order:1', 'tea', HOUR);
    await world.evict('order:1');

    await keys.expire('order:1', NEAR);
    await world.reach(() => has(groups, 'remind'));
    expect(await keys.extend('order:1', 1000)).toEqual(expect.any(Date));
    await world.reach(() => has(groups, 'remind'));

    expect(reminders.events).toMatchObject([{ value: 'tea', inDoubt: false }]);
    expect(await keys.get('order:1')).toMatchObject({ value: 'tea' });
  });
});
