import { contentOf, fail, holds, LATER, NOW, place, startShop } from '../durable/shop.js';
import { gate } from '../support/gate.js';
import { RedisCluster, until } from '../support/index.js';
import { sound } from '../support/invariants.js';
import { PATIENT } from './shop.js';

const [RUNNING, DEAD, LARGE, OPEN] = ['running', 'dead', 'large', 'open'].map(
  (name) => `order:{a}${name}`,
);

let cluster;

beforeEach(async () => {
  cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
});

/**
 * Redis starts a script in a slot that is MIGRATING only if it has all of its keys, so the bucket
 * gets every one. The first call for `RUNNING` fails once `release()` is called.
 */
async function startBusyShop(leaseMs) {
  const { opened, open: release } = gate();
  const body = ({ key, attempt }) => {
    if (key === DEAD) return fail();
    return key === RUNNING && attempt === 1 ? opened.then(fail) : undefined;
  };
  const module = { connection: { cluster: cluster.seeds }, writeTimeoutMs: 30_000 };
  const shop = await startShop(cluster, { module, body, leaseMs, attempts: 3, backoffMs: 1 });
  await until(() => !shop.status().scanning, PATIENT);
  await shop.keys.set(LARGE, 'large '.repeat(50), LATER);
  await place(shop, [OPEN], LATER);
  await place(shop, [DEAD], NOW);
  await holds(shop, { scheduled: 2, dead: 1 });
  await place(shop, [RUNNING], NOW);
  await holds(shop, { scheduled: 2, running: 1, dead: 1 });
  return { ...shop, release, callsFor: (key) => shop.events.filter((call) => call.key === key) };
}

/**
 * Moves the slot, once a script has failed in it while it still had all its keys. `begin` is called
 * as soon as the slot is MIGRATING, and its outcome is given after the move.
 */
async function moveAfterAScript(begin = async () => {}) {
  const slot = await cluster.slotOf(OPEN);
  const source = await cluster.ownerOf(slot);
  const failures = async () => {
    const stats = await source.call('INFO', 'commandstats');
    const lines = stats.matchAll(/^cmdstat_eval.*rejected_calls=(\d+),failed_calls=(\d+)/gm);
    const errors = await source.call('INFO', 'errorstats');
    const unloaded = Number(/NOSCRIPT:count=(\d+)/.exec(errors)?.[1] ?? 0);
    return [...lines].reduce((sum, [, a, b]) => sum + Number(a) + Number(b), -unloaded);
  };
  const before = await failures();
  let outcome: Promise<unknown>;
  await cluster.moveSlots(
    [slot],
    cluster.nodes.find((node) => node !== source),
    {
      async begun() {
        outcome = begin().catch((error) => error);
        // A script that gets through is as good as one that is turned away.
        await until(async () => (await failures()) > before, { timeoutMs: 3000 }).catch(() => {});
      },
    },
  );
  return outcome;
}

test('an entry whose lease is renewed while its slot is MIGRATING is called again', async () => {
  const shop = await startBusyShop(2000);

  await moveAfterAScript();
  shop.release();

  await sound(cluster);
  await holds(shop, { scheduled: 2, dead: 1 });
  const [{ id }] = shop.callsFor(RUNNING);
  expect(shop.callsFor(RUNNING)).toMatchObject([
    { attempt: 1 },
    { attempt: 2, id, value: contentOf(RUNNING) },
  ]);
});

test('a key that is made to fire while its slot is MIGRATING is delivered', async () => {
  const shop = await startBusyShop(60_000);

  const answer = await moveAfterAScript(() => shop.keys.expire(OPEN, NOW));

  expect(answer).toBe(true);
  await holds(shop, { scheduled: 1, running: 1, dead: 1 });
  expect(shop.callsFor(OPEN)).toMatchObject([{ value: contentOf(OPEN) }]);
  await sound(cluster);
});
