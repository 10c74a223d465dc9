// What only a server can show of reminders. test/testing has those that hold in memory too.
import { until } from '../support/index.js';
import { durable, fail, has, HOUR_MS, MINUTE_MS, reminder } from '../testing/handlers.js';
import { onRedis, useServers } from '../testing/worlds.js';

const BEFORE_MS = 10 * MINUTE_MS;
/** Less than `beforeMs`, and more than any test takes. */
const NEAR_MS = 5 * MINUTE_MS;
/** In one slot, so that on Cluster too their events come in order. */
const [A, B, C, MARKER] = ['a', 'b', 'c', 'marker'].map((name) => `order:{1}${name}`);
const LARGE_HASH = Object.fromEntries(Array.from({ length: 3000 }, (_, n) => [`f${n}`, 'x']));

describe.each(['standalone', 'Sentinel', 'Cluster'])('%s', (topology) => {
  const site = useServers(topology);

  async function startWorker(options = {}, body?) {
    const { events, ...handler } = reminder(options, async (event) => {
      times.push(await site.now());
      return body?.(event);
    });
    const times = [];
    const app = await onRedis(site, [handler]);
    const entryOf = async (key) => (await app.groups.entries('remind', { key })).items[0];
    return {
      ...app,
      events,
      times,
      entryOf,
      /** Waits until all that has happened so far is dealt with, and gives the new calls' values. */
      async called(counts = {}) {
        await until(() => !app.status().scanning);
        await site.client.set(MARKER, '', 'PX', 2 * HOUR_MS);
        await until(() => entryOf(MARKER));
        await site.client.del(MARKER);
        await until(() => has(app.groups, 'remind', counts));
        return events
          .splice(0)
          .map(({ value }) => value)
          .toSorted((a, b) => a.localeCompare(b));
      },
    };
  }

  const WRITERS = {
    async ExpiringKeys() {
      const { keys } = await onRedis(site, []);
      return {
        set: (key, value, ttlMs) => keys.set(key, value, { ttlMs }),
        expire: (key, ttlMs) => keys.expire(key, { ttlMs }),
        remove: (key) => keys.cancel(key),
      };
    },
    'another client': async () => ({
      set: (key, value, ttlMs) => site.client.set(key, value, 'PX', ttlMs),
      expire: (key, ttlMs) => site.client.pexpire(key, ttlMs),
      remove: (key) => site.client.del(key),
    }),
  };

  describe.each(Object.entries(WRITERS))('keys of %s', (_name, startWriter) => {
    test('one call per deadline, never early, and at once if less time is left', async () => {
      const [worker, writer] = [await startWorker(), await startWriter()];
      const other = await startWorker();

      await writer.set(A, 'a', BEFORE_MS + 100);
      await writer.set(B, 'b', NEAR_MS);
      await writer.set(C, 'c', HOUR_MS);
      await until(() => worker.times.length + other.times.length === 2);

      for (const { events, times } of [worker, other]) {
        events.forEach(({ expiresAt }, at) =>
          expect(expiresAt - times[at]).toBeLessThan(BEFORE_MS),
        );
      }
      const values = [await worker.called({ scheduled: 1 }), await other.called({ scheduled: 1 })];
      expect(new Set(values.flat())).toEqual(new Set(['a', 'b']));
      expect(values.flat()).toHaveLength(2);
    });

    test('a new deadline moves it, and a deletion or PERSIST stops it', async () => {
      const [worker, writer] = [await startWorker(), await startWriter()];
      for (const key of [A, B, C]) await writer.set(key, key, HOUR_MS);
      expect(await worker.called({ scheduled: 3 })).toEqual([]);

      await writer.expire(A, NEAR_MS);
      await writer.remove(B);
      await site.client.persist(C);

      expect(await worker.called()).toEqual([A]);
    });

    test('a sliding TTL repeats it only when it slides beyond beforeMs', async () => {
      const [worker, writer] = [await startWorker(), await startWriter()];
      await writer.set(A, 'first', NEAR_MS);
      expect(await worker.called()).toEqual(['first']);

      for (let step = 1; step <= 20; step++) await writer.expire(A, NEAR_MS + step * 1000);
      await writer.set(A, 'second', NEAR_MS);
      expect(await worker.called()).toEqual([]);
      for (let step = 1; step <= 20; step++) await writer.expire(A, HOUR_MS + step);
      expect(await worker.called({ scheduled: 1 })).toEqual([]);
      await writer.expire(A, NEAR_MS);
      expect(await worker.called()).toEqual(['second']);
    });

    describe.each([
      ['before', NEAR_MS, 0],
      ['after', 300, 300],
    ])('a value that is written without a TTL, %s the old deadline', (_when, ttlMs, waitMs) => {
      test.each([
        ['a string', () => site.client.set(A, 'second'), 'second'],
        ['a large hash', () => site.client.multi().del(A).hset(A, LARGE_HASH).exec(), LARGE_HASH],
      ])('is that of the next reminder: %s', async (_what, write, value) => {
        const [worker, writer] = [await startWorker(), await startWriter()];
        await writer.set(A, 'first', NEAR_MS);
        expect(await worker.called()).toEqual(['first']);
        await worker.keys.expire(A, { ttlMs });
        await site.client.set(A, 'first');
        await worker.pass(waitMs);
        await write();
        await worker.called();

        await writer.expire(A, BEFORE_MS + 1000);

        await until(() => worker.events.length > 0);
        expect(await worker.called()).toEqual([value]);
      });
    });

    test('the next key of the same name gets its own', async () => {
      const [worker, writer] = [await startWorker(), await startWriter()];
      const ends = { deleted: () => writer.remove(A), expired: () => writer.expire(A, 20) };
      await writer.set(A, 'first', NEAR_MS);
      expect(await worker.called()).toEqual(['first']);

      for (const [name, end] of Object.entries(ends)) {
        await end();
        await until(async () => !(await site.client.exists(A)));
        expect(await worker.called()).toEqual([]);
        await writer.set(A, name, NEAR_MS);
        expect(await worker.called()).toEqual([name]);
      }
    });

    test('an evicted key is reminded of, with its value', async () => {
      const [worker, writer] = [await startWorker(), await startWriter()];
      await worker.groups.pause('remind');
      await writer.set(A, 'a', NEAR_MS);
      await worker.called({ due: 1 });

      await worker.evict(A);
      await worker.groups.resume('remind');

      await until(() => worker.events.length > 0);
      expect(worker.events).toMatchObject([{ inDoubt: false }]);
      expect(await worker.called()).toEqual(['a']);
    });

    test('after an outage it comes late, is dropped if too late, and is not repeated', async () => {
      const [before, writer] = [await startWorker(), await startWriter()];
      await writer.set(A, 'fired', NEAR_MS);
      expect(await before.called()).toEqual(['fired']);
      await before.groups.pause('remind');
      await writer.set(B, 'late', NEAR_MS);
      await writer.set(C, 'too late', NEAR_MS);
      await before.called({ due: 2 });
      const { keys } = await onRedis(site, []);
      await before.app.close();
      await keys.expire(C, { ttlMs: 20 });
      await writer.set('order:{1}new', 'new', NEAR_MS);
      await until(async () => !(await site.client.exists(C)));

      const after = await startWorker();
      await after.groups.resume('remind');

      expect(await after.called()).toEqual(['late', 'new']);
      expect(after.status().counters.dropped).toBe(1);
    });

    test('a deploy that changes beforeMs applies to pending keys, and repeats none', async () => {
      const [first, writer] = [await startWorker(), await startWriter()];
      await writer.set(A, 'a', NEAR_MS);
      await writer.set(B, 'b', 15 * MINUTE_MS);
      await writer.set(C, 'c', HOUR_MS);
      expect(await first.called({ scheduled: 2 })).toEqual(['a']);
      await first.app.close();

      const longer = await startWorker({ beforeMs: 20 * MINUTE_MS });
      expect(await longer.called({ scheduled: 1 })).toEqual(['b']);
      await longer.app.close();
      const shorter = await startWorker({ beforeMs: MINUTE_MS });
      await writer.expire(C, NEAR_MS);

      expect(await shorter.called({ scheduled: 1 })).toEqual([]);
      const { expiresAt, nextAt } = await shorter.entryOf(C);
      expect(expiresAt - nextAt).toBe(MINUTE_MS);
    });
  });

  test('cancel() stops a retry, however many dead letters its key has', async () => {
    const first = await startWorker({ attempts: 1 }, fail);
    for (let dead = 1; dead <= 65; dead++) {
      await first.keys.set(A, 'a', { ttlMs: NEAR_MS + dead * 1000 });
      await until(() => has(first.groups, 'remind', { dead }), { intervalMs: 1 });
      await first.keys.cancel(A);
    }
    await first.app.close();
    const second = await startWorker({ backoffMs: MINUTE_MS }, fail);
    await second.keys.set(A, 'a', { ttlMs: NEAR_MS });
    await until(() => has(second.groups, 'remind', { dead: 65, retrying: 1 }));

    await second.keys.cancel(A);

    expect(await second.groups.stats('remind')).toMatchObject({ dead: 65, retrying: 0 });
  });

  test('what another client did during an outage is honoured', async () => {
    const before = await startWorker({ backoffMs: MINUTE_MS }, fail);
    for (const key of [A, B, C]) await site.client.set(key, key, 'PX', NEAR_MS);
    await before.called({ retrying: 3 });
    await before.app.close();
    await site.client.persist(A);
    await site.client.pexpire(B, HOUR_MS);

    const after = await startWorker();
    await after.groups.retry('remind');

    expect(await after.called({ scheduled: 1 })).toEqual([C]);
  });

  test('a key that was extended in an outage is reminded of its new deadline', async () => {
    const before = await startWorker();
    await before.groups.pause('remind');
    await site.client.set(A, 'a', 'PX', NEAR_MS);
    await before.called({ due: 1 });
    const { keys, groups } = await onRedis(site, []);
    await before.app.close();
    await keys.expire(A, { ttlMs: 50 });
    await site.client.set(A, 'a', 'PX', NEAR_MS);
    await before.pass(50);
    await groups.resume('remind');

    expect(await (await startWorker()).called()).toEqual(['a']);
  });

  test('a key that was deleted in an outage, after its reminder, is forgotten', async () => {
    const before = await startWorker();
    await site.client.set(A, 'first', 'PX', NEAR_MS);
    expect(await before.called()).toEqual(['first']);
    await before.app.close();
    await site.client.del(A);

    const after = await startWorker();
    await until(() => !after.status().scanning);
    await site.client.set(A, 'second', 'PX', NEAR_MS);

    expect(await after.called()).toEqual(['second']);
  });

  test('one that is due at once has the value of a hash that is read in pages', async () => {
    const worker = await startWorker();
    const cart = Object.fromEntries(Array.from({ length: 3000 }, (_, n) => [`item ${n}`, 'tea']));
    await until(() => !worker.status().scanning);

    await site.client.multi().hset(A, cart).pexpire(A, NEAR_MS).exec();

    expect(await worker.called()).toEqual([cart]);
  });

  test('one that is due at once has the last value of a key that rests between copies', async () => {
    const worker = await startWorker();
    await site.client.set(A, 'x'.repeat(900_000), 'PX', HOUR_MS);
    expect(await worker.called({ scheduled: 1 })).toEqual([]);

    await site.client.set(A, 'last', 'PX', NEAR_MS);

    expect((await worker.called()).map((value) => value.slice(0, 9))).toEqual(['last']);
  });

  test('PERSIST leaves nothing to cancel, and a TTL after it repeats nothing', async () => {
    const worker = await startWorker();
    await site.client.set(A, 'a', 'PX', NEAR_MS);
    expect(await worker.called()).toEqual(['a']);
    await site.client.persist(A);
    await worker.called();

    expect(await worker.keys.cancel(A)).toBe(false);
    expect(await site.client.pexpire(A, NEAR_MS)).toBe(1);
    expect(await worker.called()).toEqual([]);
  });

  test('a key that outlives its deadline by more than beforeMs, unheard, is armed again', async () => {
    const before = await startWorker();
    await site.client.set(A, 'first', 'PX', NEAR_MS);
    expect(await before.called()).toEqual(['first']);
    const { keys } = await onRedis(site, []);
    await before.app.close();
    await keys.expire(A, { ttlMs: 200 });
    await site.client.set(A, 'second', 'PX', BEFORE_MS + 250);
    await before.pass(250);

    expect(await (await startWorker()).called()).toEqual(['second']);
  });

  test("another app cannot use a group's name for the other kind of handler", async () => {
    const { groups } = await onRedis(site, [reminder(), durable()]);
    const refusalOf = (handler) =>
      onRedis(site, [handler]).then(
        () => 'It has booted',
        ({ code, message }) => `${code} ${message}`,
      );

    expect(await refusalOf(durable({ group: 'remind' }))).toMatch(
      /^MISCONFIGURED .*"remind" is registered for reminders, .* for expiries. Give the handler/,
    );
    expect(await refusalOf(reminder({ group: 'orders' }))).toMatch(
      /^MISCONFIGURED .*"orders" is registered for expiries, .* for reminders/,
    );
    expect(await groups.list()).toEqual(['orders', 'remind']);
  });
});
