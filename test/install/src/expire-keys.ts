import type { INestApplicationContext } from '@nestjs/common';
import { Redis } from 'ioredis';
import { ExpiringKeys } from 'nestjs-keyspace-notifications';
import { redisUrl } from './app.module.js';
import { Shop } from './shop.js';

export const EXPECTED_CALLS = ['SPRING', { id: '42', value: 'unpaid' }, 'coupon:SPRING'];

/** Lets a coupon and an order expire on the server, and gives what the handlers got. */
export async function expireKeys(app: INestApplicationContext) {
  const redis = new Redis(redisUrl());
  await redis.set('coupon:SPRING', '10%', 'PX', 50);
  await redis.quit();
  await app.get(ExpiringKeys).set('order:42', 'unpaid', { ttlMs: 50 });
  return app.get(Shop).firstCalls();
}
