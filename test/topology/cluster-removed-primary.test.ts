import { createHook } from 'node:async_hooks';
import { onCleanup, RedisCluster, until } from '../support/index.js';
import { following, HOUR_MS, names, PATIENT, startWithCoupons, template } from './shop.js';

const KEYS = names('order:{a}', 300);

/** The timers that are set from now on and have not ended, those that are `unref()`ed included. */
function trackTimers() {
  const timers = new Set();
  const hook = createHook({
    init(id, type) {
      if (type === 'Timeout') timers.add(id);
    },
    destroy: (id) => void timers.delete(id),
  }).enable();
  onCleanup(() => hook.disable());
  return timers;
}

test('a primary that has left the Cluster leaves no timer for each of its keys', async () => {
  const cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
  const founders = [...cluster.nodes];
  const slot = await cluster.slotOf('{a}');
  await cluster.moveSlots([slot], await cluster.addPrimary());
  const client = cluster.client();
  // A key that finds no room in the ledger is to be read again shortly before its deadline.
  const shop = await startWithCoupons({ connection: template(cluster), ledgerBudgetBytes: 1 });
  const timers = trackTimers();
  await Promise.all(KEYS.map((key) => client.set(key, 1, 'PX', HOUR_MS)));
  await until(() => shop.status().counters.dropped >= KEYS.length - 1, PATIENT);

  await cluster.moveSlots([slot], founders[0]);
  await following(shop, founders);
  await client.del(KEYS);

  await until(() => timers.size < KEYS.length / 2, {
    message: () => `fewer timers than ${timers.size}`,
  });
});
