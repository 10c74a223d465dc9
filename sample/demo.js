// Run it with `npm run demo`. It starts the shop in src/ on real Redis servers, and then breaks things.
import { cleanup, RedisServer, toArgs } from '../test/support/index.js';
import {
  crash,
  eviction,
  failingOrder,
  onTime,
  redisRestart,
  REMIND_BEFORE_MS,
  reminder,
} from './demo/scenes.js';
import { ShopProcess } from './demo/shop-process.js';

const SCENES = [
  { title: 'Unpaid orders close on time', play: onTime },
  { title: 'A coupon is about to run out', play: reminder },
  { title: 'A cache runs short of memory', play: eviction },
  { title: 'An order fails, and is mended from a shell', play: failingOrder },
  { title: 'Redis is down at the deadline', play: redisRestart },
  { title: 'The shop is dead at the deadline', play: crash },
];

const CACHE = { maxmemory: '5mb', 'maxmemory-policy': 'allkeys-lru' };

let shop;
try {
  const redis = await RedisServer.start({ args: toArgs({ appendonly: 'yes' }) });
  const cache = await RedisServer.start({ args: toArgs(CACHE) });
  const env = { REDIS_URL: redis.url, CACHE_URL: cache.url, REMIND_BEFORE_MS };
  shop = new ShopProcess(env);
  const server = `${redis.isValkey ? 'Valkey' : 'Redis'} ${redis.version}`;
  console.log(`Starting the Nest shop in sample/src on ${server}...`);
  await ShopProcess.compile();
  await shop.start();

  for (const [index, { title, play }] of SCENES.entries()) {
    console.log(`\n${index + 1}. ${title}`);
    await play({ shop, redis, cache, env });
  }
  await shop.kill('SIGTERM');
  const seconds = (performance.now() / 1000).toFixed(1);
  console.log(`\nDone in ${seconds} s. Start reading at sample/src/orders.service.ts.`);
} catch (error) {
  console.error(`\nThe demo failed: ${error.message}\n${error.stdout ?? ''}`);
  if (shop) console.error(`The end of the shop's log:\n${shop.log.slice(-20).join('\n')}`);
  process.exitCode = 1;
} finally {
  await cleanup();
}
