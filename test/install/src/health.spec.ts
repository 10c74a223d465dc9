import type { ServiceUnavailableException } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { Test } from '@nestjs/testing';
import { setTimeout as pause } from 'node:timers/promises';
import {
  ExpiringKeys,
  KeyspaceNotificationsModule,
  KeyspaceSubscriber,
} from 'nestjs-keyspace-notifications';
import { redisUrl } from './app.module.js';
import { HealthController } from './health.controller.js';
import { Shop } from './shop.js';

it("shows each state with its causes through the manual's controller", async () => {
  const options = { connection: redisUrl(), prefix: 'health', workers: false };
  const app = await Test.createTestingModule({
    imports: [TerminusModule, KeyspaceNotificationsModule.forRoot(options)],
    controllers: [HealthController],
    providers: [Shop],
  }).compile();
  const check = () => app.get(HealthController).check();
  const subscriber = app.get(KeyspaceSubscriber);
  try {
    await app.init();
    expect((await check()).details).toEqual({ keyspace: { status: 'up', state: 'up' } });

    await app.get(ExpiringKeys).set('order:7', 'due, with no worker', { ttlMs: 0 });
    while (subscriber.status().state === 'up') await pause(50);
    expect((await check()).details).toEqual({
      keyspace: {
        status: 'up',
        state: 'degraded',
        message: expect.stringContaining('close-orders'),
      },
    });

    await subscriber.stop();
    const refusal = await check().catch((error: ServiceUnavailableException) =>
      error.getResponse(),
    );
    expect(refusal).toMatchObject({
      error: { keyspace: { state: 'down', message: expect.stringMatching(/\w/) } },
    });
  } finally {
    await app.close();
  }
});
