import { expect } from '@jest/globals';
import { OnKeyExpired } from '../../lib/index.js';
import { startShop } from '../durable/shop.js';
import { sorted as sortedFlags } from '../server/helpers.js';
import { recorder } from '../support/app.js';
import { until } from '../support/index.js';

export { flagsOf, reasons } from '../server/helpers.js';

export const HOUR_MS = 3_600_000;
/** Elections and migrations take their time on a busy machine. */
export const PATIENT = { timeoutMs: 30_000 };

export function names(start, count) {
  return Array.from({ length: count }, (_, index) => `${start}${index}`);
}

export function sorted(keys) {
  return [...keys].sort((a, b) => a.localeCompare(b));
}

/** The shop with a plain handler for `coupon:*` too, once its first scan is through. */
export async function startWithCoupons({ connection, ...module }, others = []) {
  const coupons = recorder(OnKeyExpired('coupon:*'));
  const providers = [coupons, ...others];
  const shop = await startShop({ connection }, { module, pattern: 'order:*', providers });
  await until(() => !shop.status().scanning, PATIENT);
  return { ...shop, coupons };
}

/** Makes new keys expire, and expects one call for each from both of the shop's handlers. */
export async function expectBothHandlersToWork(shop, client, batch, count = 30) {
  const [coupons, orders] = [names(`coupon:${batch}:`, count), names(`order:${batch}:`, count)];
  await Promise.all([
    ...coupons.map((key) => client.set(key, 1, 'PX', 100)),
    ...orders.map((key) => shop.keys.set(key, key, { ttlMs: 100 })),
  ]);
  await expectCalls(shop.coupons, coupons);
  await expectCalls(shop.orders, orders);
}

/** Waits until the handler has had all these keys, and expects it to have had each once. */
export async function expectCalls(handler, keys) {
  const missing = () => keys.filter((key) => !handler.keys().includes(key));
  await until(() => missing().length === 0, { ...PATIENT, message: () => missing().join() });
  expect(sorted(handler.keys().filter((key) => keys.includes(key)))).toEqual(sorted(keys));
}

/** Waits until the app is `up`, on exactly these primaries. */
export async function following(app, primaries) {
  const wanted = sorted(primaries.map(({ host, port }) => `${host}:${port}`)).join();
  await until(
    () => {
      const { state, nodes } = app.status();
      return state === 'up' && sorted(nodes.map(({ address }) => address)).join() === wanted;
    },
    { ...PATIENT, message: () => `${wanted} in ${JSON.stringify(app.status())}` },
  );
}

export const DEFAULT_FLAGS = sortedFlags('KEg$hxe');

/** From here on a key expires only when it is read, so an `expired` proves the module's read. */
export async function stopActiveExpiry({ nodes }) {
  await Promise.all(nodes.map((node) => node.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0)));
}

/** Clears what an earlier test has left on a shared cluster. */
export async function reset(cluster) {
  for (const primary of await cluster.primaries()) await primary.call('FLUSHALL');
  for (const node of cluster.nodes) await node.call('CONFIG', 'SET', 'notify-keyspace-events', '');
  await stopActiveExpiry(cluster);
}

/** A client that has no connection yet, as an app would pass it. */
export function template(cluster, options = {}, seeds = cluster.seeds) {
  return cluster.client({ lazyConnect: true, ...options }, seeds);
}
