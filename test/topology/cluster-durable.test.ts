import { OnKeyExpired } from '../../lib/index.js';
import { recorder, startApp } from '../support/app.js';
import { RedisCluster, until } from '../support/index.js';
import {
  expectCalls,
  flagsOf,
  HOUR_MS,
  names,
  PATIENT,
  reset,
  sorted,
  startWithCoupons,
  template,
} from './shop.js';

let cluster;

beforeAll(async () => {
  cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
});
beforeEach(() => reset(cluster));

async function startWorker(durable = {}, options = {}, body?) {
  const orders = recorder(
    OnKeyExpired('order:*', { durable: { group: 'orders', ...durable } }),
    body,
  );
  return { orders, ...(await startApp({ connection: template(cluster), ...options }, [orders])) };
}

const setAll = (app, keys, ttlMs) =>
  Promise.all(keys.map((key) => app.keys.set(key, key, { ttlMs })));

async function statsReach(app, wanted) {
  const stats = { scheduled: 0, due: 0, running: 0, dead: 0, ...wanted };
  await until(async () => {
    expect(await app.groups.stats('orders')).toMatchObject(stats);
    return true;
  }, PATIENT);
}

test('the ledger spreads over the primaries, and two instances share its work', async () => {
  const [one, other] = [await startWorker(), await startWorker()];
  const keys = names('order:', 150);
  await setAll(one, keys, HOUR_MS);

  for (const node of cluster.nodes) {
    const records = await node.call('KEYS', 'keyspace:*/orders/records');
    expect(records.length).toBeGreaterThan(30);
  }
  await statsReach(other, { scheduled: 150 });
  expect(await other.keys.cancel(keys[0])).toBe(true);
  await Promise.all(keys.map((key) => other.keys.expire(key, { ttlMs: 50 })));

  await statsReach(other, {});
  const events = [...one.orders.events, ...other.orders.events];
  expect(sorted(events.map(({ key }) => key))).toEqual(sorted(keys.slice(1)));
  expect(events.filter(({ key, value }) => key !== value)).toEqual([]);
});

test("other clients' keys are adopted, and their deletions honoured", async () => {
  const worker = await startWorker();
  const client = cluster.client();
  const [kept, deleted] = [names('order:kept:', 20), names('order:deleted:', 20)];
  await Promise.all([...kept, ...deleted].map((key) => client.set(key, key, 'PX', HOUR_MS)));
  await statsReach(worker, { scheduled: 40 });

  await Promise.all(deleted.map((key) => client.del(key)));
  await statsReach(worker, { scheduled: 20 });
  await Promise.all(kept.map((key) => client.pexpire(key, 50)));

  await statsReach(worker, {});
  expect(sorted(worker.orders.events.map(({ value }) => value))).toEqual(sorted(kept));
});

test('an app without handlers schedules work for a worker that starts later', async () => {
  await (await startWorker()).app.close();
  const producer = await startApp({ connection: template(cluster) });
  const keys = names('order:', 30);

  await setAll(producer, keys, 1);
  await expect(producer.keys.set('other:1', 'x', { ttlMs: 1 })).rejects.toMatchObject({
    code: 'NO_GROUP',
  });
  await statsReach(producer, { due: 30 });
  await producer.app.close();

  await expectCalls((await startWorker()).orders, keys);
});

test('a group with watch: false needs no notifications', async () => {
  const worker = await startWorker({ watch: false });
  const producer = await startApp({ connection: template(cluster), workers: false });
  const keys = names('order:', 30);

  await setAll(producer, keys, 50);

  await expectCalls(worker.orders, keys);
  expect(await Promise.all(cluster.nodes.map(flagsOf))).toEqual(['', '', '']);
});

describe('losing the index loses no expiry', () => {
  async function deleteIndex() {
    for (const node of cluster.nodes) {
      expect(await node.call('DEL', await node.call('KEYS', 'keyspace:*/orders/index'))).toBe(1);
    }
  }

  test('while no worker runs', async () => {
    await (await startWorker({ watch: false })).app.close();
    const producer = await startApp({ connection: template(cluster) });
    const keys = names('order:', 30);
    await setAll(producer, keys, 1);
    await producer.app.close();

    await deleteIndex();

    await expectCalls((await startWorker({ watch: false })).orders, keys);
  });

  test('under a running worker', async () => {
    const worker = await startWorker({ watch: false });
    await setAll(worker, names('order:', 30), HOUR_MS);

    // The sweep of the boot may mend the first loss, but not the second.
    for (let loss = 0; loss < 2; loss++) {
      await deleteIndex();
      await statsReach(worker, { scheduled: 30 });
    }
  });

  test('with the registry, when only their primary is flushed', async () => {
    const shop = await startWithCoupons({ connection: template(cluster) });
    await setAll(shop, names('order:', 30), HOUR_MS);
    const holder = await cluster.ownerOf(await cluster.slotOf('{groups}'));
    const lost = await holder.call('KEYS', 'order:*');

    await holder.call('FLUSHALL');

    await statsReach(shop, { scheduled: 30 - lost.length });
  });
});

test('dead letters of all primaries are counted, paged, replayed and discarded', async () => {
  let isBroken = true;
  const worker = await startWorker({ attempts: 1 }, {}, () => {
    if (isBroken) throw new Error('broken');
  });
  const { groups, orders } = worker;
  const keys = [...names('order:', 20), ...names('order:{one-slot}:', 10)];
  await setAll(worker, keys, 1);
  await statsReach(worker, { dead: 30 });

  const pages = [await groups.deadLetters('orders', { limit: 7 })];
  while (pages.at(-1).cursor) {
    pages.push(await groups.deadLetters('orders', { limit: 7, cursor: pages.at(-1).cursor }));
  }
  const letters = pages.flatMap(({ items }) => items);
  expect(pages.map(({ items }) => items.length)).toEqual([7, 7, 7, 7, 2]);
  expect(sorted(letters.map(({ key }) => key))).toEqual(sorted(keys));

  isBroken = false;
  orders.events.length = 0;
  expect(await groups.discard('orders', letters[0].id)).toBe(1);
  expect(await groups.replay('orders', letters[1].id)).toBe(1);
  await expectCalls(orders, [letters[1].key]);
  expect(await groups.replay('orders')).toBe(28);
  await statsReach(worker, {});
  expect(sorted(orders.keys())).toEqual(sorted(letters.slice(1).map(({ key }) => key)));

  isBroken = true;
  await setAll(worker, keys, 1);
  await statsReach(worker, { dead: 30 });
  expect(await groups.discard('orders')).toBe(30);
  await statsReach(worker, {});
});

test('remove() clears a group from every primary', async () => {
  const worker = await startWorker();
  await setAll(worker, names('order:', 30), HOUR_MS);
  await worker.app.close();
  const { groups } = await startApp({ connection: template(cluster), workers: false });

  expect(await groups.remove('orders')).toBe(true);

  expect(await groups.list()).toEqual([]);
  const left = await Promise.all(cluster.nodes.map((node) => node.call('KEYS', 'keyspace:*')));
  expect(left.flat().filter((key) => key !== 'keyspace:{groups}')).toEqual([]);
});

test('the budget holds for each primary, across its slots', async () => {
  const worker = await startWorker({}, { ledgerBudgetBytes: 10_000 });
  const keysByNode = new Map(cluster.nodes.map((node) => [node, []]));
  for (const key of names('order:', 30)) {
    keysByNode.get(await cluster.ownerOf(await cluster.slotOf(key))).push(key);
  }
  const [crowded, roomy] = keysByNode.values();
  const set = (app, key) => app.keys.set(key, 'x'.repeat(4000), { ttlMs: HOUR_MS });
  for (const key of crowded.slice(0, 3)) await set(worker, key);

  await expect(set(worker, crowded[3])).rejects.toMatchObject({ code: 'LEDGER_FULL' });
  await set(worker, roomy[0]);
  expect(worker.status().state).toBe('degraded');

  const newcomer = await startApp({ connection: template(cluster), ledgerBudgetBytes: 10_000 });
  await until(() => newcomer.status().state === 'degraded', PATIENT);
  await expect(set(newcomer, crowded[3])).rejects.toMatchObject({ code: 'LEDGER_FULL' });

  await worker.keys.cancel(crowded[0]);
  expect(worker.status().state).toBe('up');
  await set(worker, crowded[3]);
});

test('the budget does not count what another instance has delivered', async () => {
  const worker = await startWorker({ watch: false });
  const producer = await startApp({ connection: template(cluster), ledgerBudgetBytes: 50_000 });
  const keys = names('order:', 90);

  for (const key of keys) {
    await producer.keys.set(key, 'x'.repeat(4000), { ttlMs: 0 });
    await until(() => worker.orders.keys().includes(key), { intervalMs: 1 });
  }

  await expectCalls(worker.orders, keys);
});
