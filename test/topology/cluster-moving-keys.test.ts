// While a slot moves, its nodes send `del` for keys that nobody has deleted.
import { OnKeyDeleted } from '../../lib/index.js';
import {
  allowEviction,
  drained,
  evictAll,
  expectOnceEach,
  handler,
  LATER,
  NOW,
  place,
  SOON,
} from '../durable/shop.js';
import { recorder, startApp } from '../support/app.js';
import { RedisCluster, serverVersion, TcpProxy, until } from '../support/index.js';
import { names, PATIENT, sorted, template } from './shop.js';

const TAG = '{a}';
const KEPT = names(`order:${TAG}kept`, 10);
const LEAVING = names(`order:${TAG}leaving`, 10);
const [BEFORE, EARLY, LATE, AFTER] = ['before', 'early', 'late', 'after'].map((when) =>
  names(`order:${TAG}deleted-${when}`, 3),
);
const DELETED = [...BEFORE, ...EARLY, ...LATE, ...AFTER];
/** For each key, which makes the snapshot of an atomic move last about a second. */
const SAVE_DELAY_US = 40_000;

let cluster;
let client;
let slot;
let source;
let target;

beforeEach(async () => {
  const args = ['--maxmemory-policy', 'volatile-lru'];
  cluster = await RedisCluster.start({ args, nodeTimeoutMs: 30_000 });
  client = cluster.client();
  slot = await cluster.slotOf(TAG);
  source = await cluster.ownerOf(slot);
  target = cluster.nodes.find((node) => node !== source);
});

async function remove(keys) {
  for (const key of keys) expect(await client.del(key)).toBe(1);
}

/** Deletes `EARLY` on the source, which is giving the slot away, and `LATE` on the target. */
async function migrate() {
  await target.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', await source.call('CLUSTER', 'MYID'));
  await source.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', await target.call('CLUSTER', 'MYID'));
  await remove(EARLY);
  await cluster.moveSlots([slot], target, { midway: () => remove(LATE) });
}

/** The target gets the keys as they were at the start, and then a `del` for each that has gone. */
async function moveAtomically(meanwhile) {
  await source.call('CONFIG', 'SET', 'rdb-key-save-delay', SAVE_DELAY_US);
  const hasBegun = async () => /current_save_keys_total:[1-9]/.test(await source.call('INFO'));
  await Promise.all([cluster.moveSlotAtomically(slot, target), until(hasBegun).then(meanwhile)]);
}

/** With an app, the deadlines are ones that `ExpiringKeys` has confirmed. */
async function expire(app) {
  for (const key of LEAVING) await (app?.keys.expire(key, SOON) ?? client.pexpire(key, SOON.ttlMs));
  await until(async () => (await client.exists(LEAVING)) === 0);
}

/** Takes every key that has a TTL. The target has a limit too, as all nodes of such a Cluster do. */
async function evict() {
  await allowEviction(target);
  await evictAll(source);
}

const atomicallyWith = (leave) => (app) =>
  moveAtomically(async () => {
    await remove([...EARLY, ...LATE]);
    await leave(app);
  });

const describeAtomic = serverVersion.atLeast('8.4') ? describe : describe.skip;

async function startScanned(connection, provider) {
  const app = await startApp({ connection }, [provider]);
  await until(() => !app.status().scanning, PATIENT);
  return app;
}

function testDeletions(move) {
  test.each([
    ['a plain handler', [{}]],
    ['a shared handler', [1, 2].map(() => ({ shared: { group: 'logouts' } }))],
  ])('%s gets each real deletion once, and no other', async (_, instances) => {
    const recorders = instances.map((options) => recorder(OnKeyDeleted('order:*', options)));
    for (const each of recorders) await startScanned(template(cluster), each);
    const calls = () => recorders.flatMap((each) => each.keys());
    // Each node's last event shows that all before it were heard.
    const last = [`order:${TAG}last`, `order:${await tagOn(source)}last`];
    for (const key of [...KEPT, ...DELETED, ...last]) await client.set(key, 1);
    for (const key of LEAVING) await client.set(key, 1, 'EX', 3600);

    await remove(BEFORE);
    await move();
    await remove([...AFTER, ...last]);

    const real = [...DELETED, ...last];
    const missing = () => real.filter((key) => !calls().includes(key));
    await until(() => missing().length === 0, { ...PATIENT, message: () => missing().join() });
    expect(calls().filter((key) => !real.includes(key))).toEqual([]);
    // The move of a key that is deleted right after it cannot be told from that deletion.
    const once = (keys) => sorted(keys.filter((key) => move !== migrate || !LATE.includes(key)));
    expect(once(calls())).toEqual(once(real));
  });

  test('a durable group cancels the keys that were deleted, and no other', async () => {
    const orders = handler();
    const shop = await startScanned(template(cluster), orders);
    await place(shop, [...KEPT, ...LEAVING, ...BEFORE, ...EARLY, ...LATE], LATER);

    await remove(BEFORE);
    await move(shop);
    await place(shop, AFTER, LATER);
    await remove(AFTER);

    await expectOnlyOthersToFire(shop, orders);
  });
}

async function tagOn(node) {
  for (let n = 0; ; n++) {
    if ((await cluster.ownerOf(await cluster.slotOf(`{${n}}`))) === node) return `{${n}}`;
  }
}

/** Waits until the group has dealt with the target's events so far. */
async function heardTarget({ groups, keys }) {
  const key = `order:${TAG}marker`;
  await client.set(key, '', 'EX', 3600);
  await until(async () => (await groups.entries('orders', { key })).items.length > 0, PATIENT);
  await keys.cancel(key);
}

async function expectOnlyOthersToFire(shop, orders) {
  for (const key of [...KEPT, ...LEAVING]) await shop.keys.expire(key, NOW);
  await drained(shop);
  expectOnceEach(orders.events, [...KEPT, ...LEAVING]);
}

describe('when a slot moves with MIGRATE', () => testDeletions(migrate));

describeAtomic.each([
  ['expire', expire],
  ['are evicted', evict],
])('when a slot moves atomically while its keys %s', (_, leave) => {
  testDeletions(atomicallyWith(leave));

  test('a durable group that hears the source late loses no expiry and no value', async () => {
    const proxy = await TcpProxy.start(source);
    const natMap = { [`${source.host}:${source.port}`]: { host: proxy.host, port: proxy.port } };
    const orders = handler();
    const shop = await startScanned(template(cluster, { natMap }), orders);
    const api = await startApp({ connection: template(cluster), workers: false });
    await place(api, [...KEPT, ...LEAVING], LATER);

    await moveAtomically(() => {
      proxy.freezeOnly('subscribers');
      return leave(api);
    });
    await heardTarget(api);
    proxy.thaw();

    await expectOnlyOthersToFire(shop, orders);
  });
});
