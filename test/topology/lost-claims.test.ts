import { setTimeout as sleep } from 'node:timers/promises';
import { contentOf, drained, startShop } from '../durable/shop.js';
import { RedisSentinelSet, until } from '../support/index.js';
import { soundAndEmpty } from '../support/invariants.js';
import { PATIENT } from './shop.js';

test('a call that SENTINEL FAILOVER repeats has its id and its value', async () => {
  const set = await RedisSentinelSet.start({ downAfterMs: 30_000 });
  // Its `expired` events then come late, as beside many other keys.
  await set.nodes[1].call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
  const module = { connection: set.connection };
  // Calls that begin under the old primary end under the new one.
  const shop = await startShop(set, { module, body: () => sleep(30), concurrency: 100 });
  const confirmed = new Set();
  const writes = [];
  const timer = setInterval(() => {
    const key = `order:${writes.length}`;
    // It outlasts the switch, for which writes stop.
    const write = shop.keys.set(key, contentOf(key), { ttlMs: 1500 });
    writes.push(write.then(() => confirmed.add(key)).catch(() => undefined));
  }, 5).unref();
  await shop.received(100);

  await set.failover();

  await until(() => shop.gaps().length > 0 && shop.status().state === 'up', PATIENT);
  clearInterval(timer);
  await Promise.all(writes);
  await until(() => {
    const called = new Set(shop.events.map(({ key }) => key));
    return [...confirmed].every((key) => called.has(key));
  }, PATIENT);
  const expectTheSameExpiries = () => {
    const calls = shop.events.filter(({ key }) => confirmed.has(key));
    const wrong = calls.filter(({ key, value }) => value !== contentOf(key));
    expect(wrong.map(({ key, id, value }) => ({ key, id, value }))).toEqual([]);
    expect(new Set(calls.map(({ id }) => id)).size).toBe(confirmed.size);
  };
  expectTheSameExpiries();
  await soundAndEmpty(set);
  await drained(shop);
  expectTheSameExpiries();
});
