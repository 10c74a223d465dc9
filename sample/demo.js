// Run it with `npm run demo`. It starts the shop in src/ on a real Redis, and then breaks things.
import { cleanup, RedisServer, toArgs } from '../test/support/index.js';
import { crash, eviction, onTime, redisRestart } from './demo/scenes.js';
import { ShopProcess } from './demo/shop-process.js';

const SCENES = [
  { title: 'Unpaid orders close on time', play: onTime },
  { title: 'Redis runs short of memory', play: eviction },
  { title: 'Redis is down at the deadline', play: redisRestart },
  { title: 'The shop is dead at the deadline', play: crash },
];

const shop = new ShopProcess();
try {
  const args = toArgs({ appendonly: 'yes', 'maxmemory-policy': 'volatile-ttl' });
  const redis = await RedisServer.start({ args });
  const server = `${redis.isValkey ? 'Valkey' : 'Redis'} ${redis.version}`;
  console.log(`Starting the Nest shop in sample/src on ${server}...`);
  await ShopProcess.compile();
  await shop.start(redis.url);

  for (const [index, { title, play }] of SCENES.entries()) {
    console.log(`\n${index + 1}. ${title}`);
    await play({ shop, redis });
  }
  await shop.kill('SIGTERM');
  const seconds = (performance.now() / 1000).toFixed(1);
  console.log(`\nDone in ${seconds} s. Start reading at sample/src/orders.service.ts.`);
} catch (error) {
  console.error(`\nThe demo failed: ${error.message}\n${error.stdout ?? ''}`);
  console.error(`The end of the shop's log:\n${shop.log.slice(-20).join('\n')}`);
  process.exitCode = 1;
} finally {
  await cleanup();
}
