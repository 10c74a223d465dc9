import { execFile } from 'node:child_process';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual, promisify } from 'node:util';
import { fillKeys, RedisServer, until } from '../../test/support/index.js';
import { ShopProcess, WAIT } from './shop-process.js';

const OTHER_KEYS = 100_000;
const ORDERS = 50;
export const REMIND_BEFORE_MS = 1500;

const PROGRAM = 'nestjs-keyspace-notifications';
const BIN = fileURLToPath(new URL('../../dist/esm/cli/main.js', import.meta.url));

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));
const say = (text) => console.log(`   ${text}`);
const pauseUntil = (time) => pause(Math.max(0, time - Date.now()));

function check(isTrue, failure) {
  if (!isTrue) throw new Error(failure);
}

/** Runs the package's command as a process of its own, and shows what it prints. */
async function command(redis, ...words) {
  const env = { ...process.env, REDIS_URL: redis.url };
  const { stdout } = await promisify(execFile)(process.execPath, [BIN, ...words], { env });
  for (const line of [`$ ${PROGRAM} ${words.join(' ')}`, ...stdout.trimEnd().split('\n')])
    say(`  ${line}`);
}

function placeOrders(shop, payWithinMs) {
  return times(ORDERS, (i) => shop.post('/orders', { items: ['tea', `cup ${i}`], payWithinMs }));
}

/** Waits until the orders are closed, and gives their records. */
async function closed(shop, orders) {
  const records = [];
  for (const { id, items } of orders) {
    const read = async () => {
      const { body } = await shop.get(`/orders/${id}`);
      return body.status === 'closed' && body;
    };
    const record = await until(read, { ...WAIT, message: `order ${id} to close` });
    check(isDeepStrictEqual(record.released, items), `Order ${id} closed without its items`);
    records.push(record);
  }
  return records;
}

/** Moves all the deadlines to the near future at once, and gives a time by which they have passed. */
async function makeDue(shop, orders) {
  const payWithinMs = 1000;
  await Promise.all(orders.map(({ id }) => shop.post(`/orders/${id}/extend`, { payWithinMs })));
  return Date.now() + payWithinMs;
}

export async function onTime({ shop, redis }) {
  const plain = await RedisServer.start({ args: ['--notify-keyspace-events', 'Ex'] });
  await Promise.all([redis, plain].map(({ admin }) => fillKeys(admin, OTHER_KEYS)));
  let heard = 0;
  const subscriber = plain.client().on('message', () => heard++);
  await subscriber.subscribe('__keyevent@0__:expired');

  const orders = [];
  for (let i = 0; i < ORDERS; i++) {
    await plain.call('SET', `order:${i}`, 'tea', 'PX', 1000);
    orders.push(await shop.post('/orders', { items: ['tea', `cup ${i}`], payWithinMs: 1000 }));
    await pause(5);
  }
  say(
    `${ORDERS} orders, due in 1 s, beside ${OTHER_KEYS.toLocaleString('en')} other keys with a TTL.`,
  );
  await pause(2000);
  const heardInTime = heard;
  await plain.stop();

  const lateness = (await closed(shop, orders))
    .map(({ dueAt, closedAt }) => Date.parse(closedAt) - Date.parse(dueAt))
    .sort((a, b) => a - b);
  check(lateness[0] >= 0, 'An order closed early');
  const figures = `${lateness[ORDERS / 2]} ms late at the median, ${lateness.at(-1)} ms at most`;
  say(`The shop closed ${lateness.length} of ${ORDERS}: ${figures}.`);
  say(`A plain ioredis subscriber, on its own server with as many keys,`);
  say(`had heard of ${heardInTime} of ${ORDERS} a second after the last deadline.`);
}

export async function reminder({ shop, redis }) {
  const ttlMs = 2 * REMIND_BEFORE_MS;
  await redis.call('SET', 'coupon:SPRING', 10, 'PX', ttlMs);
  const start = performance.now();
  const elapsed = () => `${((performance.now() - start) / 1000).toFixed(1)} s`;
  say(`Another service writes coupon:SPRING, with a TTL of ${ttlMs / 1000} s.`);

  await shop.logs('Reminder: coupon SPRING');
  say(`After ${elapsed()}, @OnKeyExpiring reminds the customer.`);
  await shop.logs('Coupon SPRING expired');
  say(`After ${elapsed()}, @OnKeyExpired takes the coupon out of the shop's memory.`);
  check(shop.logged('Reminder: coupon SPRING').length === 1, 'The reminder was repeated');
}

export async function eviction({ shop, cache, env }) {
  await shop.get('/');
  const second = new ShopProcess(env);
  await second.start();
  say('A second instance starts. The home page lies on a second server, with allkeys-lru.');

  let evictions = 0;
  const subscriber = cache.client().on('message', (_, type) => type === 'evicted' && evictions++);
  await subscriber.subscribe('__keyspace@0__:page:home');
  let written = 0;
  const isEvicted = async () => {
    await times(50, () => cache.call('SET', `other:${written++}`, Buffer.alloc(10_000)));
    await subscriber.ping();
    return evictions > 0;
  };
  await until(isEvicted, { ...WAIT, message: 'an eviction' });
  say(`After ${written} other writes, Redis evicts page:home.`);

  const repairs = () => [shop, second].map((one) => one.logged('home page was evicted').length);
  const total = () => repairs()[0] + repairs()[1];
  await until(() => total() >= evictions, { ...WAIT, message: 'the repair' });
  // A shutdown lets handlers finish, so a call too many would be in the log after it.
  await second.kill('SIGTERM');
  check(total() === evictions, `${evictions} evictions caused ${total()} repairs`);
  check(await cache.call('EXISTS', 'page:home'), 'The home page is not back');
  say(`A shared handler puts it back. Calls on the two instances: ${repairs().join(' and ')}.`);
}

export async function failingOrder({ shop, redis }) {
  const order = await shop.post('/orders', { items: ['tea'] }, { 'x-correlation-id': 'req-7' });
  const { id, remainingMs } = order;
  say(`The request req-7 places an order, with ${Math.round(remainingMs / 60_000)} minutes left.`);

  const record = `record:${id}`;
  const backup = await redis.admin.dumpBuffer(record);
  await redis.call('SET', record, 'damaged');
  await redis.call('PEXPIRE', `deadline:order:${id}`, 100);
  const isFailing = async () => (await shop.get(`/support/orders/${id}`)).body.items[0]?.error;
  await until(isFailing, { ...WAIT, message: 'the order to fail' });
  say('Its record in the database is damaged, and its time runs out. Closing it fails.');
  await command(redis, 'show', `deadline:order:${id}`);

  await redis.call('RESTORE', record, 0, backup, 'REPLACE');
  say('The record is restored. There is no need to wait for the next attempt:');
  await command(redis, 'retry', 'close-orders');
  await closed(shop, [order]);
  await shop.logs(`[req-7] Closed order ${id}`);
  say("The shop's log has the order's whole story under the id of its request:");
  for (const line of shop.logged('[req-7]')) say(`  ${line}`);
}

export async function redisRestart({ shop, redis }) {
  const orders = await placeOrders(shop);
  const dueBy = await makeDue(shop, orders);
  const logged = shop.log.length;
  await redis.shutdown();
  await shop.healthIs(503);
  say(`Redis stops with ${ORDERS} orders open. /health answers 503.`);
  await pauseUntil(dueBy);
  await redis.restart();
  await shop.healthIs(200);
  const [, flags] = await redis.call('CONFIG', 'GET', 'notify-keyspace-events');
  say(`It starts after their deadline, with notifications off.`);
  say(`The module sets them to "${flags}" again, and /health answers 200.`);

  const findGap = () => /may have been missed \((\w+)\)/.exec(shop.log.slice(logged).join('\n'));
  const [, reason] = await until(findGap, { ...WAIT, message: 'the gap handler' });
  const { length } = await closed(shop, orders);
  say(`@OnKeyspaceGap got "${reason}". The shop closed ${length} of ${ORDERS}.`);

  await redis.call('SET', 'coupon:LATER', 10, 'PX', 100);
  await shop.logs('Coupon LATER expired');
  say('A coupon that expired afterwards reached its plain @OnKeyExpired handler.');
}

export async function crash({ shop, redis }) {
  const orders = await placeOrders(shop);
  const [paid, unpaid] = [orders.slice(0, 10), orders.slice(10)];
  await Promise.all(paid.map(({ id }) => shop.post(`/orders/${id}/pay`)));
  const dueBy = await makeDue(shop, unpaid);
  await shop.kill('SIGKILL');
  const killedAt = Date.now();
  say(`${ORDERS} orders, ${paid.length} of them paid. The shop gets SIGKILL.`);
  await pauseUntil(dueBy);
  const isGone = async () =>
    !(await redis.call('EXISTS', ...orders.map((o) => `deadline:order:${o.id}`)));
  await until(isGone, { ...WAIT, message: 'the keys to expire' });
  say('The deadline passes, and the keys are gone from Redis. The shop starts again.');
  await shop.start();

  const records = await closed(shop, unpaid);
  const missed = records.filter(({ closedAt }) => Date.parse(closedAt) > killedAt);
  check(missed.length > 0, 'The orders closed before the shop was killed');
  for (const { id } of paid) {
    check((await shop.get(`/orders/${id}`)).body.status === 'paid', `Order ${id} is not paid`);
  }
  const example = JSON.stringify(records[0].released);
  say(
    `It closed ${missed.length} of ${unpaid.length} unpaid orders, each with its items: ${example}, ...`,
  );
  say(`The ${paid.length} paid orders are still paid.`);
}
