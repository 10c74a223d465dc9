import { setTimeout as pause } from 'node:timers/promises';
import { fillKeys, RedisServer, until } from '../../test/support/index.js';
import { WAIT } from './shop-process.js';

const OTHER_KEYS = 100_000;
const ORDERS = 50;
export const REMIND_BEFORE_MS = 1500;

const say = (text) => console.log(`   ${text}`);

/** Waits until the order is closed, and gives its record. */
function closed(shop, { id }) {
  const read = async () => {
    const record = await shop.request('GET', `/orders/${id}`);
    return record.status === 'closed' && record;
  };
  return until(read, { ...WAIT, message: `order ${id} to close` });
}

export async function onTime(shop, redis) {
  const plain = await RedisServer.start({ args: ['--notify-keyspace-events', 'Ex'] });
  await Promise.all([redis, plain].map(({ admin }) => fillKeys(admin, OTHER_KEYS)));
  let heard = 0;
  const subscriber = plain.client().on('message', () => heard++);
  await subscriber.subscribe('__keyevent@0__:expired');

  const orders = [];
  for (let i = 0; i < ORDERS; i++) {
    await plain.call('SET', `order:${i}`, 'tea', 'PX', 1000);
    orders.push(await shop.request('POST', '/orders', { items: ['tea'], payWithinMs: 1000 }));
    await pause(5);
  }
  const others = OTHER_KEYS.toLocaleString('en');
  say(`${ORDERS} orders, due in 1 s, beside ${others} other keys with a TTL.`);
  await pause(2000);
  await plain.stop();

  const lateness = (await Promise.all(orders.map((order) => closed(shop, order))))
    .map(({ dueAt, closedAt }) => Date.parse(closedAt) - Date.parse(dueAt))
    .sort((a, b) => a - b);
  const figures = `${lateness[ORDERS / 2]} ms late at the median, ${lateness.at(-1)} ms at most`;
  say(`The shop closed all ${ORDERS}: ${figures}.`);
  say(`A plain ioredis subscriber, on its own server with as many keys,`);
  say(`had heard of ${heard} of ${ORDERS} a second after the last deadline.`);
}

export async function reminder(shop, redis) {
  const ttlMs = 2 * REMIND_BEFORE_MS;
  await redis.call('SET', 'coupon:SPRING', 10, 'PX', ttlMs);
  const start = performance.now();
  const elapsed = () => `${((performance.now() - start) / 1000).toFixed(1)} s`;
  say(`Another service writes coupon:SPRING, with a TTL of ${ttlMs / 1000} s.`);

  await shop.logs('Reminder: coupon SPRING');
  say(`After ${elapsed()}, @OnKeyExpiring reminds the customer.`);
  await shop.logs('Coupon SPRING expired');
  say(`After ${elapsed()}, @OnKeyExpired takes the coupon out of the shop's memory.`);
}

export async function crash(shop, redis) {
  const items = ['tea', 'cup'];
  const order = await shop.request('POST', '/orders', { items, payWithinMs: 2000 });
  await shop.process.kill();
  say(`An order of ${items.join(' and ')} is due in 2 s. The shop gets SIGKILL.`);

  const isGone = async () => !(await redis.call('EXISTS', `deadline:order:${order.id}`));
  await until(isGone, { ...WAIT, message: 'the key to expire' });
  say('The deadline passes, and the key is gone from Redis. The shop starts again.');
  await shop.start();

  const { released } = await closed(shop, order);
  say(
    `Its durable handler gets the expiry with its value, and releases ${released.join(' and ')}.`,
  );
}
