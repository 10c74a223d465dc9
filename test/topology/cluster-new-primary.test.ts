import { OnKeyExpired } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisCluster, until } from '../support/index.js';
import { following, PATIENT, template } from './shop.js';

/** The last outlasts the time that news of a slot takes to spread. */
const TTLS_MS = [500, 2500, 4500];

test('what is missed while a new primary imports its first slot lies within a gap', async () => {
  const cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
  const client = cluster.client();
  const handler = recorder(OnKeyExpired('coupon:*'));
  const app = await startApp({ connection: template(cluster) }, [handler]);
  const added = await cluster.addPrimary();
  const goneAt = new Map();

  await cluster.moveSlots([await cluster.slotOf('{a}')], added, {
    async midway() {
      // The source redirects new keys to the target.
      for (const ttlMs of TTLS_MS) await client.set(`coupon:{a}${ttlMs}`, 1, 'PX', ttlMs);
      for (const key of TTLS_MS.map((ttlMs) => `coupon:{a}${ttlMs}`)) {
        await until(async () => !(await client.exists(key)));
        goneAt.set(key, new Date());
      }
    },
  });
  await following(app, cluster.nodes);
  await client.set('coupon:{a}last', 1, 'PX', 50);
  await until(() => handler.keys().includes('coupon:{a}last'), PATIENT);

  const missed = [...goneAt].filter(([key]) => !handler.keys().includes(key));
  await until(() => missed.length === 0 || app.gaps().length > 0);
  const isInGap = (at) => app.gaps().some(({ from }) => from <= at);
  expect(missed.filter(([, at]) => !isInGap(at)).map(([key]) => key)).toEqual([]);
});
