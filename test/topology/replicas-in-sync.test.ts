import { setTimeout as sleep } from 'node:timers/promises';
import { contentOf, LATER, orders, startShop, valuesOf } from '../durable/shop.js';
import { asUser } from '../server/helpers.js';
import {
  caughtUp,
  fillKeys,
  infoOf,
  RedisServer,
  TcpProxy,
  toArgs,
  until,
} from '../support/index.js';
import { PATIENT } from './shop.js';

const MB = 2 ** 20;
/** Half of the wait for a replica, and far more than any write takes. */
const STALL_MS = 2500;

/** Its pings keep data flowing to a replica. */
const startPrimary = (config = {}) =>
  RedisServer.start({ args: toArgs({ 'repl-ping-replica-period': 1, ...config }) });

/** Gives the replica and its link, once the primary lists it as online. */
async function attachReplica(primary, { config = {}, rewrite } = {}) {
  const link = await TcpProxy.start(primary, { rewrite });
  const args = [...toArgs(config), '--replicaof', link.host, `${link.port}`];
  const replica = await RedisServer.start({ args });
  await until(async () => (await infoOf(primary, 'slave0')).includes('state=online'), PATIENT);
  return { replica, link };
}

async function attachSyncedReplica(primary, options = {}) {
  const attached = await attachReplica(primary, options);
  await caughtUp(attached.replica, {
    call: (name) => primary.call(name),
    port: attached.link.port,
  });
  return attached;
}

/** Writes one key after another for that long, and gives how many of the writes were held up. */
async function countStalls({ keys }, durationMs) {
  let stalls = 0;
  for (const endAt = performance.now() + durationMs; performance.now() < endAt; await sleep(50)) {
    const startedAt = performance.now();
    await keys.set('order:steady', `${startedAt}`, LATER);
    stalls += Number(performance.now() - startedAt > STALL_MS);
  }
  return stalls;
}

/** Waits until a write is confirmed no sooner than the replica, whose link is slow, has it. */
function waitedFor({ keys }, { replica, link }) {
  const isWaitedFor = async () => {
    const value = `${performance.now()}`;
    link.freeze();
    const seen = keys
      .set('order:probe', value, LATER)
      .then(() => replica.call('GET', 'order:probe'));
    await Promise.race([seen, sleep(500)]).finally(() => link.thaw());
    return (await seen) === value;
  };
  return until(isWaitedFor, { timeoutMs: 15_000, intervalMs: 250, message: 'a write to wait' });
}

test('a replica that loads a full sync holds up one write at most', async () => {
  // Only a sync from disk makes it `online` before it has loaded.
  const primary = await startPrimary({ rdbcompression: 'no' });
  // It loads for 30 s, and shows signs of life after every 2 MB.
  await fillKeys(primary.admin, 240, { value: 'x'.repeat(MB / 4) });
  const config = { 'key-load-delay': 125_000 };
  const { replica } = await attachReplica(primary, { config });
  const shop = await startShop(primary);

  const stalls = await countStalls(shop, 12_000);

  expect(await infoOf(replica, 'loading')).toBe('1');
  expect(stalls).toBeLessThanOrEqual(1);
});

test('a replica that is 8 s behind holds up one write, and none until it has caught up', async () => {
  let lagMs = 0;
  const held = [];
  const rewrite = (chunk) => {
    held.push({ chunk, at: performance.now() });
    const count = held.filter(({ at }) => performance.now() - at >= lagMs).length;
    return count > 0 && Buffer.concat(held.splice(0, count).map((each) => each.chunk));
  };
  const primary = await startPrimary();
  const attached = await attachSyncedReplica(primary, { rewrite });
  const shop = await startShop(primary);
  await waitedFor(shop, attached);

  lagMs = 8000;

  expect(await countStalls(shop, 16_000)).toBe(1);
  expect(shop.status().state).toBe('degraded');
  lagMs = 0;
  await until(() => shop.status().state === 'up', PATIENT);
  await waitedFor(shop, attached);
});

test('with min-replicas-to-write, a silent replica that is promoted has every confirmed write', async () => {
  const primary = await startPrimary({ 'min-replicas-to-write': 1 });
  const attached = await attachSyncedReplica(primary);
  const { replica, link } = attached;
  const address = await TcpProxy.start(primary);
  const shop = await startShop(address);
  await waitedFor(shop, attached);
  const confirmed = [];
  const write = (key) => shop.keys.set(key, contentOf(key), LATER).then(() => confirmed.push(key));
  await write('order:before');

  link.freeze();
  const writes = [];
  // For longer than one wait, and not as long as Redis takes to miss the replica.
  for (const key of orders(150)) {
    writes.push(write(key).catch(({ code }) => code));
    await sleep(50);
  }
  await replica.call('REPLICAOF', 'NO', 'ONE');
  address.redirect(replica);
  await primary.kill();

  const codes = (await Promise.all(writes)).filter((result) => typeof result === 'string');
  const found = await Promise.all(confirmed.map((key) => replica.call('EXISTS', key)));
  expect(confirmed.filter((_, at) => !found[at]).length).toBe(0);
  expect(codes.filter((code) => !/^(OUTCOME_UNKNOWN|UNAVAILABLE|REFUSED)$/.test(code))).toEqual([]);
});

test('a user that may run WAIT but not INFO waits for the replica', async () => {
  const primary = await startPrimary();
  const attached = await attachSyncedReplica(primary);
  const connection = await asUser(primary, '~* &* +@all -info');
  const shop = await startShop(primary, { module: { connection } });

  // Before Redis 7.2, WAIT counts only the replicas that have acknowledged this too.
  await primary.call('SET', 'other', 'traffic');

  await expect(waitedFor(shop, attached)).resolves.toBe(true);
});

test("a stalled replica's buffer does not count as used memory", async () => {
  const maxmemory = 20 * MB;
  const primary = await startPrimary({ maxmemory });
  const { replica } = await attachSyncedReplica(primary);
  const shop = await startShop(primary);
  replica.pause();
  await until(async () => {
    await primary.call('SET', 'other', 'x'.repeat(MB));
    return Number(await infoOf(primary, 'mem_not_counted_for_evict')) > maxmemory;
  }, PATIENT);
  // A reading of the memory in use serves for a moment.
  await sleep(200);

  const values = Object.fromEntries(orders(5).map((key) => [key, contentOf(key).repeat(20)]));
  for (const [key, value] of Object.entries(values)) await primary.call('SET', key, value, 'EX', 2);

  await shop.received(5);
  expect(valuesOf(shop.events)).toEqual(values);
  expect(shop.status().counters.dropped).toBe(0);
});
