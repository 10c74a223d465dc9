// Run it with `npm run demo`. It starts the shop in src/ on a real Redis server, and uses it.
import { cleanup, RedisServer } from '../test/support/index.js';
import { crash, onTime, REMIND_BEFORE_MS, reminder } from './demo/scenes.js';
import { ShopProcess } from './demo/shop-process.js';

const SCENES = [
  { title: 'Unpaid orders close on time', play: onTime },
  { title: 'A coupon is about to run out', play: reminder },
  { title: 'The shop is dead at the deadline', play: crash },
];

let shop;
try {
  const redis = await RedisServer.start();
  const server = `${redis.isValkey ? 'Valkey' : 'Redis'} ${redis.version}`;
  console.log(`Starting the Nest shop in sample/src on ${server}...`);
  shop = await ShopProcess.build({ REDIS_URL: redis.url, CACHE_URL: redis.url, REMIND_BEFORE_MS });
  await shop.start();

  for (const [index, { title, play }] of SCENES.entries()) {
    console.log(`\n${index + 1}. ${title}`);
    await play(shop, redis);
  }
  console.log('\nStart reading at sample/src/orders.service.ts.');
} catch (error) {
  console.error(`\nThe demo failed: ${error.message}\n${shop?.process.log() ?? ''}`);
  process.exitCode = 1;
} finally {
  await cleanup();
}
