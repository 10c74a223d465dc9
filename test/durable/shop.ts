import { OnKeyExpired } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { until } from '../support/index.js';

export { gate } from '../support/gate.js';
export { serverTime } from '../support/index.js';

/** A deadline that no test reaches. Tests act at leisure, then bring it forward. */
export const LATER = { ttlMs: 3_600_000 };
export const SOON = { ttlMs: 50 };
export const NOW = { ttlMs: 0 };
export const EMPTY = { scheduled: 0, due: 0, running: 0, dead: 0 };
export const PATIENTLY = { timeoutMs: 30_000 };

/** Sorted by name as by number. */
export const orders = (count) =>
  Array.from({ length: count }, (_, i) => `order:${String(i).padStart(4, '0')}`);
export const ORDERS = orders(200);

export const contentOf = (key) => `content of ${key}`;
export const keysOf = (calls) => calls.map(({ key }) => key).sort(byName);
export const distinctKeysOf = (calls) => [...new Set(keysOf(calls))];
export const valuesOf = (calls) => Object.fromEntries(calls.map(({ key, value }) => [key, value]));

function byName(a, b) {
  return a < b ? -1 : Number(a > b);
}

export function handler({ pattern = 'order:<id>', concurrency, body, ...durable } = {}) {
  const options = { concurrency, durable: { group: 'orders', ...durable } };
  return recorder(OnKeyExpired(pattern, options), body);
}

const connectionTo = (server) => server.url ?? server.connection;

/** An app with one durable handler. `module` holds options of the module, and `providers` any more. */
export async function startShop(server, { module, providers = [], ...settings } = {}) {
  const orders = handler(settings);
  const options = { connection: connectionTo(server), ...module };
  const shop = await startApp(options, [orders, ...providers]);
  return { ...shop, orders, events: orders.events, received: orders.received };
}

/** An app without handlers. */
export function startProducer(server, module = {}) {
  return startApp({ connection: connectionTo(server), ...module });
}

/** Registers a group and leaves it without a worker. Gives a producer. */
export async function startUnattended(server, settings = {}) {
  await (await startShop(server, settings)).app.close();
  return startProducer(server, settings.module);
}

export function place({ keys }, names, deadline) {
  return Promise.all(names.map((key) => keys.set(key, contentOf(key), deadline)));
}

export async function bringForward({ keys }, names, deadline = SOON) {
  const moved = await Promise.all(names.map((key) => keys.expire(key, deadline)));
  expect(moved).toEqual(names.map(() => true));
}

/** Waits until the group holds just that. With nothing left, no further call can come. */
export async function holds({ groups }, counts = {}, group = 'orders') {
  let stats;
  await until(
    async () => {
      stats = await groups.stats(group);
      return Object.entries({ ...EMPTY, ...counts }).every(([name, n]) => stats[name] === n);
    },
    { ...PATIENTLY, message: () => `${JSON.stringify(counts)}, not ${JSON.stringify(stats)}` },
  );
}

export function drained(app, group = 'orders') {
  return holds(app, {}, group);
}

/** Waits until a watching worker has dealt with all events so far. */
export async function heardAll(server) {
  const isAdopted = () => server.call('HEXISTS', 'keyspace:{all}/orders/records', 'order:marker');
  await server.call('SET', 'order:marker', '', 'EX', 3600);
  await until(isAdopted, PATIENTLY);
  await server.call('DEL', 'order:marker');
  await until(async () => !(await isAdopted()), PATIENTLY);
}

/** Waits until the deadlines have passed, and makes Redis notice. */
export function expired(server, names) {
  return until(async () => (await server.call('EXISTS', ...names)) === 0, PATIENTLY);
}

/** Has a `volatile-*` policy evict every key with a TTL. The limit lasts for that moment only. */
export async function evictAll(server) {
  const [, limit] = await server.call('CONFIG', 'GET', 'maxmemory');
  await server.call('CONFIG', 'SET', 'maxmemory', 1);
  await until(async () => !/expires=[1-9]/.test(await server.call('INFO', 'keyspace')));
  await server.call('CONFIG', 'SET', 'maxmemory', limit);
}

/** On such a server, a key that is missing before its deadline is taken to have been evicted. */
export async function allowEviction(server) {
  await server.call('CONFIG', 'SET', 'maxmemory-policy', 'volatile-lru');
  await server.call('CONFIG', 'SET', 'maxmemory', '1gb');
}

/** Every key with its content, to show that nothing was written. */
export async function snapshot(server) {
  const names = (await server.call('KEYS', '*')).sort(byName);
  // The order in which DUMP writes a hash changes while Redis rehashes it.
  const read = async (name) =>
    (await server.call('TYPE', name)) === 'hash'
      ? server.admin.hgetallBuffer(name)
      : server.admin.dumpBuffer(name);
  return Promise.all(names.map(async (name) => [name, await read(name)]));
}

export function expectOnceEach(calls, names) {
  expect(keysOf(calls)).toEqual(names);
  expectNoneLost(calls, names);
}

/** A call may be repeated, but only under the same id. */
export function expectNoneLost(calls, names) {
  expect(distinctKeysOf(calls)).toEqual(names);
  expect(calls.filter(({ key, value }) => value !== contentOf(key))).toEqual([]);
  expect(new Set(calls.map(({ id }) => id)).size).toBe(names.length);
}

export function fail() {
  throw new Error('The database is away');
}
