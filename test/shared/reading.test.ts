// One instance reads other clients' keys for a durable group.
import { contentOf, expectNoneLost } from '../durable/shop.js';
import { callsOf, TOPOLOGIES, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import { doneBy, PATIENT } from './fleet.js';

const HOUR_MS = 3_600_000;
/** On older servers, a TTL that runs out while PEXPIRE runs makes it a deletion. */
const SOON_MS = 100;

const named = (prefix, count = 30) =>
  Array.from({ length: count }, (_, n) => `${prefix}${String(n).padStart(3, '0')}`);

const settled = (instances) =>
  Promise.all(instances.map((each) => until(async () => !(await each.status()).scanning, PATIENT)));

/** The first is the one that reads. */
async function startFleet({ connection }, size, options = {}) {
  const start = () => Instance.start({ connection, durable: { leaseMs: 1000 }, ...options });
  const first = await start();
  await settled([first]);
  const others = await Promise.all(Array.from({ length: size - 1 }, start));
  await settled(others);
  return [first, ...others];
}

function write({ client }, keys, ttlMs) {
  return Promise.all(keys.map((key) => client.set(key, contentOf(key), 'PX', ttlMs)));
}

function expire({ client }, keys, ttlMs) {
  return Promise.all(keys.map((key) => client.pexpire(key, ttlMs)));
}

/** Waits until just these keys are recorded with a distant deadline. */
function holdsForLater(instance, keys) {
  return until(async () => {
    const { items } = await instance.groups('entries', 'orders', { state: 'scheduled' });
    const later = items.filter(({ expiresAt }) => Date.parse(expiresAt) > Date.now() + 60_000);
    return later.length === keys.length && later.every(({ key }) => keys.includes(key));
  }, PATIENT);
}

/** With nothing left, no further call can come. */
function drained(instance) {
  return until(async () => {
    const { scheduled, due, running } = await instance.groups('stats', 'orders');
    return scheduled + due + running === 0;
  }, PATIENT);
}

const readsOn = (site) => callsOf(site.primaries, 'pttl', 'pexpiretime');

/** Has deadlines fall before the leader is replaced, with deletions that only the others hear. */
async function expectToSurvive(site, fleet, fail) {
  const [kept, deleted, fresh] = ['kept', 'deleted', 'fresh'].map((s) => named(`order:${s}`));
  const witness = fleet.at(-1);
  await write(site, [...kept, ...deleted], HOUR_MS);
  await holdsForLater(witness, [...kept, ...deleted]);
  await expire(site, [...kept, ...deleted], 500);
  await holdsForLater(witness, []);

  const failing = fail();
  const were = await Promise.all(deleted.map((key) => site.client.del(key)));
  await write(site, fresh, HOUR_MS);
  await holdsForLater(witness, fresh);
  await failing;
  await expire(site, fresh, SOON_MS);
  await drained(witness);
  const tooLate = deleted.filter((_, at) => were[at] === 0);
  expectNoneLost(doneBy(fleet), [...tooLate, ...fresh, ...kept]);
}

test.each(Object.keys(TOPOLOGIES))(
  'on %s, one of three instances scans and reads, and the others stand in when it freezes',
  async (name) => {
    const site = await TOPOLOGIES[name]();
    const [leader] = await startFleet(site, 1);
    const scans = await callsOf(site.primaries, 'scan');
    const others = await startFleet(site, 2);
    expect(await callsOf(site.primaries, 'scan')).toBe(scans);

    const readsOfEach = async () => {
      const [keys, before] = [named('order:read'), await readsOn(site)];
      await write(site, keys, HOUR_MS);
      await holdsForLater(others[1], keys);
      const reads = (await readsOn(site)) - before;
      await Promise.all(keys.map((key) => site.client.del(key)));
      await holdsForLater(others[1], []);
      return reads / keys.length;
    };
    // A key's `set` and `expire` may each cause a reading.
    await until(async () => (await readsOfEach()) <= 2, PATIENT);

    await expectToSurvive(site, [leader, ...others], () => leader.pause());
    leader.resume();
    await until(async () => (await readsOfEach()) <= 2, PATIENT);
    for (const instance of others) expect((await instance.status()).counters.dropped).toBe(0);
  },
);

test.each(['kill', 'stop'])('no expiry is lost or wrong when the reader gets %s()', async (end) => {
  const site = await TOPOLOGIES.standalone();
  const fleet = await startFleet(site, 3);
  await expectToSurvive(site, fleet, () => fleet[0][end]());
});

test('a key that expires, is set again and is deleted during a take-over fires once', async () => {
  const site = await TOPOLOGIES.standalone();
  const [leader, heir] = await startFleet(site, 2);
  leader.pause();
  await heir.keys('set', 'order:1', 'first', { ttlMs: 1 });
  await until(() => heir.done().length > 0, PATIENT);
  await heir.keys('set', 'order:1', 'second', { ttlMs: 300 });
  const wasThere = await site.client.del('order:1');
  await write(site, ['order:unrecorded'], 1);
  await until(async () => !(await site.client.exists('order:unrecorded')));

  await until(() => heir.done().some(({ key }) => key === 'order:unrecorded'), PATIENT);
  await drained(heir);
  const values = heir.done().flatMap(({ key, value }) => (key === 'order:1' ? [value] : []));
  expect(values).toEqual(wasThere ? ['first'] : ['first', 'second']);
});

test('a deletion that the reader had no memory for is read by the others', async () => {
  const site = await TOPOLOGIES.standalone();
  const [leader] = await startFleet(site, 1, { module: { memoryBudgetBytes: 100_000 } });
  const [other] = await startFleet(site, 1);
  const keys = named('order:', 1000);
  await Promise.all(keys.map((key) => other.keys('set', key, '', { ttlMs: HOUR_MS })));
  const isEmpty = async () => (await other.groups('stats', 'orders')).scheduled === 0;

  const before = (await leader.status()).counters.dropped;
  await site.client.del(keys);
  await until(isEmpty, PATIENT);
  expect((await leader.status()).counters.dropped).toBeGreaterThan(before);
  expect(doneBy([leader, other])).toEqual([]);
});

test('in a deploy that changes the patterns, each version has a reader', async () => {
  const site = await TOPOLOGIES.standalone();
  const [carts, lists, orders] = ['cart:', 'list:', 'order:'].map((prefix) => named(prefix));
  await write(site, carts, HOUR_MS);
  const old = await startFleet(site, 2, { pattern: ['order:*', 'list:*'] });
  const fresh = await startFleet(site, 2, { pattern: ['order:*', 'cart:*'] });
  await write(site, lists, HOUR_MS);
  await holdsForLater(fresh[1], [...carts, ...lists]);
  await Promise.all(lists.map((key) => site.client.del(key)));
  await holdsForLater(fresh[1], carts);

  const stopped = Promise.all(old.map((instance) => instance.stop()));
  await write(site, orders, HOUR_MS);
  await stopped;
  await holdsForLater(fresh[1], [...carts, ...orders]);
  await expire(site, [...carts, ...orders], SOON_MS);
  await drained(fresh[1]);
  expectNoneLost(doneBy([...old, ...fresh]), [...carts, ...orders]);
});
