import { Redis } from 'ioredis';
import { idOf } from '../orders.js';

/** A bare subscriber, with no routing, on the `E` channel of one event or on all of them. */
export async function start({ connection, event, flags = 'KEg$hxe' }, tally) {
  const redis = new Redis(connection);
  await redis.config('SET', 'notify-keyspace-events', flags);
  redis.on('message', (_channel, key) => {
    if (!tally.needsIds) tally.add();
    else if (key.startsWith('order:')) tally.add(idOf(key));
  });
  redis.on('pmessage', () => tally.add());
  await (event ? redis.subscribe(`__keyevent@0__:${event}`) : redis.psubscribe('__keyevent@0__:*'));
  return {};
}
