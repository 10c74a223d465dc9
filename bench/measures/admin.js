import { cleanup, RedisCluster, RedisServer } from '../../test/support/index.js';
import { buildBacklog, drainBacklog } from '../backlog.js';
import { Contender } from '../contender.js';
import { median, print } from '../figures.js';
import { pendingPlan } from '../orders.js';
import { longestCallMs, startSlowLog } from '../server.js';
import { scaled } from '../settings.js';

const DURABLE = { mode: 'durable' };
const REPEATS = 5;

/** Prints a table for each topology and size, with the rows that `measure` gives. */
async function atEachSize(title, measure) {
  for (const [where, Servers] of Object.entries({
    standalone: RedisServer,
    Cluster: RedisCluster,
  })) {
    for (const count of [1000, scaled(1_000_000)]) {
      const rows = await measure(await Servers.start(), count);
      await cleanup();
      print(`${title}, ${where}, ${count.toLocaleString('en')} entries`, rows);
    }
  }
}

export const lookups = () =>
  atEachSize('Look-ups', async (servers, count) => {
    const app = await Contender.start('module', servers, { ...DURABLE, workers: false });
    await app.call('bulk', pendingPlan(count));
    const time = async (isRight, ...call) => {
      await startSlowLog(servers, 20);
      const times = [];
      while (times.length < REPEATS) {
        const { result, ms } = await app.call('admin', ...call);
        if (!isRight(result)) throw new Error(`Wrong answer to ${JSON.stringify(call)}`);
        times.push(ms);
      }
      const longest = await longestCallMs(servers);
      return {
        'median ms': median(times),
        'slowest ms': Math.max(...times),
        'longest call ms': longest,
      };
    };
    const key = `order:${count >> 1}`;
    const { cursor } = (await app.call('admin', 'entries')).result;
    return {
      'by key': await time(({ items }) => items[0].key === key, 'entries', { key }),
      'first page': await time(({ items }) => items[0].key === 'order:0', 'entries'),
      'next page': await time(({ items }) => items.length > 0, 'entries', { cursor }),
      stats: await time(({ scheduled }) => scheduled === count, 'stats'),
    };
  });

/** Before each step a worker fails every order, so that all are waiting retries or dead letters. */
export const steering = () =>
  atEachSize('Steering all entries', async (servers, count) => {
    const rows = {};
    await buildBacklog('module', servers, DURABLE, count);
    for (const [method, failure] of Object.entries({
      retry: 'retry',
      replay: 'dead',
      discard: 'dead',
    })) {
      await drainBacklog('module', servers, { ...DURABLE, failure }, count);
      const app = await Contender.start('module', servers, { ...DURABLE, workers: false });
      await startSlowLog(servers, 1000);
      const { result, ms } = await app.call('admin', method);
      if (result !== count) throw new Error(`${method}() reached ${result} of ${count} entries`);
      rows[method] = { seconds: ms / 1000, 'longest call ms': await longestCallMs(servers) };
      await app.stop();
    }
    return rows;
  });
