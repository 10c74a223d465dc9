import { setTimeout as pause } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { fillKeys, RedisServer, until } from '../../test/support/index.js';

const OTHER_KEYS = 100_000;
const ORDERS = 50;
const COUPONS = 100;
const WAIT = { timeoutMs: 30_000, intervalMs: 50 };

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));
const say = (text) => console.log(`   ${text}`);
const pauseUntil = (time) => pause(Math.max(0, time - Date.now()));

function check(isTrue, failure) {
  if (!isTrue) throw new Error(failure);
}

function placeOrders(shop, payWithinMs) {
  return times(ORDERS, (i) => shop.post('/orders', { items: ['tea', `cup ${i}`], payWithinMs }));
}

/** Reads only the shop's records: a read of the expiring key would itself expire it. */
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

export async function eviction({ shop, redis }) {
  const codes = await times(COUPONS, async (i) => {
    await redis.call('SET', `coupon:C${i}`, 10, 'EX', 600);
    await shop.get(`/coupons/C${i}`);
    return `C${i}`;
  });
  const used = Number(/used_memory:(\d+)/.exec(await redis.call('INFO', 'memory'))[1]);
  const limit = Math.round(0.8 * used);
  await redis.call('CONFIG', 'SET', 'maxmemory', limit);
  say(
    `The shop caches ${COUPONS} coupons. Then maxmemory drops to ${(limit / 1e6).toFixed(1)} MB.`,
  );
  const missing = async () => {
    const exists = await times(COUPONS, (i) => redis.call('EXISTS', `coupon:${codes[i]}`));
    return codes.filter((_, i) => !exists[i]);
  };
  await until(async () => (await missing()).length > 0, { ...WAIT, message: 'an eviction' });
  await redis.call('CONFIG', 'SET', 'maxmemory', 0);

  const evicted = await missing();
  const isHeard = (code) => shop.log.some((line) => line.includes(`${code} was evicted`));
  await until(() => evicted.every(isHeard), { ...WAIT, message: 'the eviction handler' });
  for (const code of evicted) {
    check((await shop.get(`/coupons/${code}`)).code === 404, `Coupon ${code} is still cached`);
  }
  say(`Redis evicted ${evicted.length} of them. @OnKeyEvicted took each out of the cache.`);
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
  const isHeard = () => shop.log.some((line) => line.includes('Coupon LATER expired'));
  await until(isHeard, { ...WAIT, message: 'the coupon to expire' });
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
  const isGone = async () => !(await redis.call('EXISTS', ...orders.map((o) => `order:${o.id}`)));
  await until(isGone, { ...WAIT, message: 'the keys to expire' });
  say('The deadline passes, and the keys are gone from Redis. The shop starts again.');
  await shop.start(redis.url);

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
