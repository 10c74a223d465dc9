import { jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { DurableGroups, ExpiringKeys } from 'nestjs-keyspace-notifications';
import { AppModule } from './app.module.js';

it('boots, writes and closes under fake timers', async () => {
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });
  const app = await Test.createTestingModule({ imports: [AppModule] }).compile();
  try {
    await app.init();
    const keys = app.get(ExpiringKeys);
    await keys.set('order:later', 'unpaid', { ttlMs: 3_600_000 });
    expect(await app.get(DurableGroups).stats('close-orders')).toMatchObject({ scheduled: 1 });
    expect(await keys.cancel('order:later')).toBe(true);
  } finally {
    await app.close();
    jest.useRealTimers();
  }
});
