import { RetryLater, UnrecoverableError } from '../../lib/index.js';
import { onCleanup, until } from '../support/index.js';
import { durable, fail, has, HOUR, HOUR_MS, NOW } from './handlers.js';
import { describeWorlds } from './worlds.js';

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, at) => make(at)));
const keysOf = (items) => items.map(({ key }) => key);

async function allPages(groups, options) {
  const pages = [];
  let cursor;
  do {
    const page = await groups.entries('orders', { ...options, cursor });
    pages.push(page.items);
    cursor = page.cursor;
  } while (cursor);
  return pages;
}

describeWorlds(['memory', 'standalone', 'Cluster'], (start) => {
  test('get() reads a key while its deadline is ahead', async () => {
    const { keys, ...world } = await start([durable()]);
    const at = new Date((await world.now()) + HOUR_MS);
    await keys.set('order:1', 'thé', { at });
    await keys.set('order:empty', '', { at });
    await keys.set('order:over', 'tea', { ttlMs: 5 });
    await world.pass(5);

    const valueBuffer = Buffer.from('thé');
    expect(await keys.get('order:1')).toEqual({ value: 'thé', valueBuffer, expiresAt: at });
    expect(await keys.get('order:empty')).toMatchObject({ value: '' });
    await keys.cancel('order:1');
    for (const id of [1, 'over', 'unknown']) expect(await keys.get(`order:${id}`)).toBeUndefined();
    await expect(keys.get('coupon:1')).rejects.toMatchObject({ code: 'NO_GROUP' });
  });

  test('of many setIfAbsent() at once one writes, and again once the key is over', async () => {
    const orders = durable();
    const { keys, groups, reach } = await start([orders]);

    const wrote = await times(20, (at) => keys.setIfAbsent('order:1', `v${at}`, HOUR));
    expect(wrote.filter(Boolean)).toHaveLength(1);
    const value = `v${wrote.indexOf(true)}`;
    await keys.expire('order:1', NOW);
    expect(await keys.setIfAbsent('order:1', 'next', HOUR)).toBe(true);
    await reach(() => has(groups, 'orders', { scheduled: 1 }));

    expect(orders.events).toMatchObject([{ value }]);
    expect(await keys.get('order:1')).toMatchObject({ value: 'next' });
  });

  test('extend() loses none of many calls at once, and is too late after the deadline', async () => {
    const orders = durable();
    const { keys, groups, ...world } = await start([orders]);
    const at = (await world.now()) + HOUR_MS;
    await keys.set('order:1', 'tea', { at: new Date(at) });
    await keys.set('order:over', '', NOW);

    const deadlines = await times(20, () => keys.extend('order:1', 1000));
    expect(deadlines).toEqual(await times(20, (n) => new Date(at + 1000 * (n + 1))));
    expect(await keys.get('order:1')).toMatchObject({ value: 'tea', expiresAt: deadlines[19] });
    const { items } = await groups.entries('orders', { key: 'order:1' });
    expect(items).toMatchObject([{ expiresAt: deadlines[19], nextAt: deadlines[19] }]);
    expect(await keys.extend('order:over', 1000)).toBeUndefined();
    expect(await keys.extend('order:unknown', 1000)).toBeUndefined();
    await world.reach(() => has(groups, 'orders', { scheduled: 1 }));
    expect(orders.keys()).toEqual(['order:over']);
  });

  test.each([3, 5000])('an evicted key of %i bytes is as good as there', async (length) => {
    const orders = durable();
    const { keys, ...world } = await start([orders]);
    const [value, at] = ['x'.repeat(length), (await world.now()) + HOUR_MS];
    await keys.set('order:1', value, { at: new Date(at) });
    await world.evict('order:1');

    expect(await keys.setIfAbsent('order:1', 'other', HOUR)).toBe(false);
    expect(await keys.extend('order:1', 5)).toEqual(new Date(at + 5));
    expect(await keys.get('order:1')).toMatchObject({ value, expiresAt: new Date(at + 5) });
    expect(await keys.expire('order:1', NOW)).toBe(true);
    await world.reach(() => orders.events.length > 0);
    expect(orders.events).toMatchObject([{ value, inDoubt: false }]);
    expect(await keys.get('order:1')).toBeUndefined();
  });

  test('entries() and stats() show every state', async () => {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    const cause = new Error('no route', { cause: 'ECONNREFUSED' });
    const orders = durable({ concurrency: 1, backoffMs: HOUR_MS / 2 }, ({ params: { id } }) => {
      if (id === 'dead') throw new UnrecoverableError('never');
      if (id === 'retrying') throw new Error('no luck', { cause });
      return held;
    });
    const { keys, groups, ...world } = await start([orders]);
    onCleanup(release);
    const now = await world.now();
    const [past, ahead] = [new Date(now - 5000), new Date(now + HOUR_MS)];
    await keys.set('order:scheduled', '', { at: ahead });
    for (const id of ['dead', 'retrying']) await keys.set(`order:${id}`, '', { at: past });
    const failed = { scheduled: 2, retrying: 1, dead: 1, paused: false };
    await world.reach(() => has(groups, 'orders', failed));
    await keys.set('order:running', '', { at: past });
    await orders.received(3);
    // Or the worker might claim ahead, if its calls so far were quicker than a round trip.
    await groups.pause('orders');
    await keys.set('order:due', '', { at: past });
    const counts = { ...failed, due: 1, running: 1, paused: true };
    await until(() => has(groups, 'orders', counts));

    const entry = (state, attempts, expiresAt, nextAt?, error?) => {
      const id = orders.events.find(({ params }) => params.id === state)?.id ?? expect.any(String);
      return { id, key: `order:${state}`, state, expiresAt, nextAt, attempts, error };
    };
    const error = 'no luck; caused by: no route; caused by: ECONNREFUSED';
    const all = [
      entry('running', 1, past),
      entry('due', 0, past, past),
      entry('retrying', 1, past, expect.any(Date), error),
      entry('scheduled', 0, ahead, ahead),
      entry('dead', 1, past, undefined, 'never'),
    ];
    expect(await groups.entries('orders')).toEqual({ items: all });
    expect((await allPages(groups, { limit: 1 })).flat()).toEqual(all);
    for (const item of all) {
      const { state, key } = item;
      for (const query of [{ state }, { key }, { state, key: Buffer.from(key) }]) {
        expect(await groups.entries('orders', query)).toEqual({ items: [item] });
      }
    }
    for (const query of [{ key: 'order:unknown' }, { key: 'order:due', state: 'dead' }]) {
      expect(await groups.entries('orders', query)).toEqual({ items: [] });
    }
    expect((await groups.stats('orders')).oldestDueMs).toBeGreaterThanOrEqual(4990);
  });

  test('pages hold each entry once, soonest first, also where deadlines are equal', async () => {
    const { keys, groups, ...world } = await start([durable()]);
    const first = (await world.now()) + HOUR_MS;
    // Every third key is in one slot, and some are no text.
    const keyOf = (n) =>
      Buffer.from(`order:${n % 3 ? '' : '{a}'}${n}${n % 7 ? '' : '\xff'}`, 'latin1');
    await times(150, (n) => keys.set(keyOf(n), '', { at: new Date(first + ((n * 7) % 4)) }));

    for (const options of [{ limit: 7 }, { limit: 50, state: 'scheduled' }, {}]) {
      const pages = await allPages(groups, options);
      const items = pages.flat();
      expect(pages).toHaveLength(Math.ceil(150 / (options.limit ?? 100)));
      expect([items.length, new Set(keysOf(items)).size]).toEqual([150, 150]);
      const deadlines = items.map(({ nextAt }) => nextAt.getTime());
      expect(deadlines).toEqual(deadlines.toSorted((a, b) => a - b));
    }
    expect((await groups.entries('orders', { key: keyOf(7) })).items).toHaveLength(1);
  });

  test('a cursor outlives the entry at which it stands', async () => {
    const { keys, groups, ...world } = await start([durable()]);
    const at = new Date((await world.now()) + HOUR_MS);
    await times(6, (n) => keys.set(`order:${n}`, '', { at }));
    const all = keysOf((await groups.entries('orders')).items);

    const { cursor } = await groups.entries('orders', { limit: 3 });
    await keys.cancel(all[2]);
    expect(keysOf((await groups.entries('orders', { cursor })).items)).toEqual(all.slice(3));
  });

  test('a look-up by key gives all its entries, in the order of any other list', async () => {
    const orders = durable({ backoffMs: HOUR_MS / 2 }, ({ value }) => {
      throw value === 'retrying' ? new Error('not now') : new UnrecoverableError('never');
    });
    const { keys, groups, reach } = await start([orders]);
    await keys.set('order:1', 'dead', { at: new Date(2000) });
    await keys.set('order:1', 'retrying', NOW);
    await keys.set('order:1', 'dead', { at: new Date(1000) });
    await keys.set('order:1', 'scheduled', HOUR);
    await reach(() => has(groups, 'orders', { scheduled: 2, retrying: 1, dead: 2 }));

    const { items } = await groups.entries('orders');
    expect(items.map(({ state }) => state)).toEqual(['retrying', 'scheduled', 'dead', 'dead']);
    expect(await groups.entries('orders', { key: 'order:1' })).toEqual({ items });
    const paged = (await allPages(groups, { key: 'order:1', limit: 1 })).flat();
    expect([paged.length, new Set(paged)]).toEqual([4, new Set(items)]);
  });

  test('retry() runs waiting retries now, and discard() drops one that is named', async () => {
    let isBroken = true;
    const orders = durable({ backoffMs: HOUR_MS }, () => isBroken && fail());
    const { keys, groups, reach } = await start([orders]);
    await times(5, (n) => keys.set(`order:${n}`, `v${n}`, NOW));
    await keys.set('order:ahead', '', HOUR);
    await reach(() => has(groups, 'orders', { scheduled: 6, retrying: 5 }));
    const [one, other] = (await groups.entries('orders', { state: 'retrying' })).items;
    const [ahead] = (await groups.entries('orders', { state: 'scheduled' })).items;

    expect([await groups.discard('orders'), await groups.replay('orders')]).toEqual([0, 0]);
    for (const action of ['retry', 'replay', 'discard']) {
      expect(await groups[action]('orders', ahead.id)).toBe(0);
    }
    expect(await groups.replay('orders', one.id)).toBe(0);
    expect(await groups.discard('orders', other.id)).toBe(1);
    expect(await groups.retry('orders', one.id)).toBe(1);
    await reach(
      async () =>
        orders.events.length === 6 && has(groups, 'orders', { scheduled: 5, retrying: 4 }),
    );
    expect(orders.events[5]).toMatchObject({ id: one.id, attempt: 2 });

    isBroken = false;
    expect(await groups.retry('orders')).toBe(4);
    await reach(() => has(groups, 'orders', { scheduled: 1 }));
    expect(orders.events).toHaveLength(10);
    for (const action of ['retry', 'replay', 'discard']) {
      expect(await groups[action]('orders', one.id)).toBe(0);
    }
  });

  test('replay() of all meets each dead letter once, though it fails again at once', async () => {
    const orders = durable({ attempts: 1 }, fail);
    const { keys, groups, reach } = await start([orders]);
    await times(300, (n) => keys.set(`order:${n}`, '', NOW));
    await reach(() => has(groups, 'orders', { dead: 300 }));

    expect(await groups.retry('orders')).toBe(0);
    expect(await groups.replay('orders')).toBe(300);
    await reach(() => has(groups, 'orders', { dead: 300 }));
    expect(orders.events.map(({ attempt }) => attempt)).toEqual(Array(600).fill(1));
    expect(await groups.discard('orders')).toBe(300);
    expect(await groups.entries('orders')).toEqual({ items: [] });
  });

  test('a paused group gathers work, spends no attempt, and holds up no other', async () => {
    const orders = durable({ backoffMs: HOUR_MS }, ({ key }) => key === 'order:bad' && fail());
    const audit = durable({ group: 'audit' });
    const { keys, groups, reach } = await start([orders, audit]);
    await keys.set('order:bad', '', NOW);
    await reach(() => has(groups, 'orders', { retrying: 1 }));

    await groups.pause('orders');
    await keys.set('order:1', '', NOW);
    expect(await groups.retry('orders')).toBe(1);
    await reach(
      async () => audit.events.length === 2 && has(groups, 'orders', { due: 2, paused: true }),
    );
    expect(await groups.discard('orders', orders.events[0].id)).toBe(1);
    expect(orders.events).toHaveLength(1);

    await groups.resume('orders');
    await reach(() => has(groups, 'orders', { paused: false }));
    expect(orders.events.slice(1)).toMatchObject([{ key: 'order:1', attempt: 1 }]);
  });

  test('a pause is a problem of the apps that have the group', async () => {
    const { groups, status } = await start([durable(), durable({ group: 'audit' })]);

    await groups.pause('orders');
    const problems = [expect.stringMatching(/"orders" is paused/)];
    expect(status()).toMatchObject({ state: 'degraded', problems });
    await groups.resume('orders');

    expect(status()).toMatchObject({ state: 'up', problems: [] });
  });

  test('discard() spares one due entry that has never been called', async () => {
    const [orders, audit] = [durable(), durable({ group: 'audit' })];
    const { keys, groups, reach } = await start([orders, audit]);
    await groups.pause('orders');
    // The second write takes the key's name from the first one's entry.
    for (const value of ['displaced', 'spared']) await keys.set('order:1', value, NOW);
    await keys.set('order:2', 'closed', NOW);
    await reach(() => has(groups, 'orders', { due: 3 }));

    expect(await groups.discard('orders')).toBe(0);
    for (const { id } of (await groups.entries('orders', { key: 'order:1' })).items) {
      expect([await groups.retry('orders', id), await groups.replay('orders', id)]).toEqual([0, 0]);
      expect(await groups.discard('orders', id)).toBe(1);
      expect(await groups.discard('orders', id)).toBe(0);
    }
    await groups.resume('orders');
    await reach(async () => audit.events.length === 3 && has(groups, 'orders'));

    expect(orders.events).toMatchObject([{ value: 'closed' }]);
  });

  test('NO_GROUP names a colon that <name> does not take', async () => {
    const { keys } = await start([durable()]);
    const refusal = (key) => keys.set(key, '', HOUR).catch(({ message }) => message);

    expect(await refusal('order:2027:17')).toMatch(/"order:<id>".* takes no colon/);
    expect(await refusal('order:2027:17')).not.toMatch(/start an app/i);
    for (const key of ['order:', 'orders:17']) expect(await refusal(key)).not.toContain('colon');
  });

  test('what is steered has waited only since then, and can still be discarded', async () => {
    const orders = durable({}, ({ key }) => {
      throw key === 'order:dead' ? new UnrecoverableError('never') : new RetryLater(HOUR_MS);
    });
    const { keys, groups, ...world } = await start([orders]);
    for (const id of ['dead', 'later']) await keys.set(`order:${id}`, '', { at: new Date(1000) });
    await world.reach(() => has(groups, 'orders', { scheduled: 1, retrying: 1, dead: 1 }));
    await groups.pause('orders');

    const since = (await world.now()) - 1;
    expect([await groups.retry('orders'), await groups.replay('orders')]).toEqual([1, 1]);
    await world.reach(() => has(groups, 'orders', { due: 2, paused: true }));

    expect((await groups.stats('orders')).oldestDueMs).toBeLessThan(HOUR_MS);
    for (const { id, nextAt } of (await groups.entries('orders')).items) {
      expect(nextAt.getTime()).toBeGreaterThanOrEqual(since);
      expect(await groups.discard('orders', id)).toBe(1);
    }
    expect(await groups.entries('orders')).toEqual({ items: [] });
  });

  test('remove() deletes a group and leaves the others', async () => {
    const { keys, groups } = await start([durable(), durable({ group: 'audit' })], {
      workers: false,
    });
    await keys.set('order:1', 'tea', HOUR);

    expect(await groups.remove('orders')).toBe(true);

    expect(await groups.list()).toEqual(['audit']);
    await expect(groups.entries('orders')).rejects.toMatchObject({ code: 'NO_GROUP' });
    expect(keysOf((await groups.entries('audit')).items)).toEqual(['order:1']);
  });

  test('bad input gets a clear error and changes nothing', async () => {
    const { keys, groups, reach } = await start([durable({ attempts: 1 }, fail)]);
    await keys.set('order:dead', '', NOW);
    await keys.set('order:1', '', HOUR);
    await reach(() => has(groups, 'orders', { scheduled: 1, dead: 1 }));
    const before = await groups.entries('orders');
    const { cursor } = await groups.entries('orders', { limit: 1 });
    const refuses = (call, code, text) =>
      expect(call).rejects.toMatchObject({ code, message: expect.stringContaining(text) });

    for (const method of ['entries', 'stats', 'retry', 'replay', 'discard', 'pause', 'resume']) {
      await refuses(groups[method]('order'), 'NO_GROUP', '"order". Name one of ["orders"]');
    }
    for (const [options, text] of [
      [{ state: 'failed' }, 'state must be one of scheduled'],
      [{ cursor: 'x' }, 'cursor must come from the previous page'],
      [{ cursor: '' }, 'cursor must come from the previous page'],
      [{ cursor, state: 'dead' }, 'cursor must come from the previous page'],
      [{ cursor, key: 'order:1' }, 'cursor must come from the previous page'],
      [{ limit: 0 }, 'limit must be'],
      [{ key: 1 }, 'key must be a string or a Buffer'],
    ]) {
      await refuses(groups.entries('orders', options), 'INVALID_INPUT', text);
    }
    for (const method of ['retry', 'replay', 'discard']) {
      for (const id of ['', 'order:dead', null, 7]) {
        await refuses(groups[method]('orders', id), 'INVALID_INPUT', "entry's id");
      }
      expect(await groups[method]('orders', 'z'.repeat(21))).toBe(0);
    }
    for (const byMs of [0, -1, NaN, Infinity, '5', undefined]) {
      await refuses(keys.extend('order:1', byMs), 'INVALID_INPUT', 'byMs must be a number');
    }
    expect(await groups.entries('orders')).toEqual(before);
  });
});
