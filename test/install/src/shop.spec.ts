import { Test } from '@nestjs/testing';
import { ExpiringKeys } from 'nestjs-keyspace-notifications';
import { KeyspaceTester } from 'nestjs-keyspace-notifications/testing';
import { AppModule } from './app.module.js';
import { EXPECTED_CALLS, expireKeys } from './expire-keys.js';
import { Shop } from './shop.js';

it('receives expiries from Redis', async () => {
  const app = await Test.createTestingModule({ imports: [AppModule] }).compile();
  try {
    await app.init();
    expect(await expireKeys(app)).toEqual(EXPECTED_CALLS);
  } finally {
    await app.close();
  }
});

it('receives the same from the tester', async () => {
  const tester = new KeyspaceTester();
  const app = await tester.attach(Test.createTestingModule({ imports: [AppModule] })).compile();
  try {
    await app.init();
    await tester.expire('coupon:SPRING');
    await app.get(ExpiringKeys).set('order:42', 'unpaid', { ttlMs: 3_600_000 });
    await tester.advance(3_600_000);
    expect(await app.get(Shop).firstCalls()).toEqual(EXPECTED_CALLS);
  } finally {
    await app.close();
  }
});
