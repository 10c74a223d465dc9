import { setTimeout as sleep } from 'node:timers/promises';
import { RedisServer } from '../../test/support/index.js';
import { Contender } from '../contender.js';
import { print } from '../figures.js';
import { infoField } from '../server.js';

const MINUTES = 10;
const ORDERS_PER_SECOND = 2000;
const TTL_MS = 10_000;
const MB = 1024 * 1024;

/** A durable app schedules and closes orders, and a plain one hears the same expiries. */
export async function steady() {
  const server = await RedisServer.start();
  const durable = await Contender.start('module', server, { mode: 'durable' });
  const plain = await Contender.start('module', server, { mode: 'plain' });
  const startedAt = Date.now();
  const rows = {};
  for (let second = 1; second <= 60 * MINUTES; second++) {
    await durable.call('schedule', {
      count: ORDERS_PER_SECOND,
      firstId: second * ORDERS_PER_SECOND,
      firstAt: startedAt + 1000 * second + TTL_MS,
      spreadMs: 1000,
    });
    await sleep(Math.max(0, startedAt + 1000 * second - Date.now()));
    if (second % 120 !== 0) continue;
    rows[`minute ${second / 60}`] = {
      'durable calls': await durable.call('count'),
      'plain calls': await plain.call('count'),
      'durable heap MB': (await durable.call('heap')) / MB,
      'plain heap MB': (await plain.call('heap')) / MB,
      'Redis MB': (await infoField(server, 'memory', 'used_memory')) / MB,
    };
  }
  print('Steady load: 2,000 orders a second, each due after 10 s', rows);
}
