import 'reflect-metadata';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { getHeapStatistics } from 'node:v8';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import * as keyspace from 'nestjs-keyspace-notifications';
import { idOf } from '../orders.js';

/** A bare `@OnKeyExpired()`, which follows the deadline of every key on the server. */
export async function start({ connection }, tally) {
  class Handlers {
    handle({ key }) {
      if (key.startsWith('order:')) tally.add(idOf(key));
    }
  }
  keyspace.OnKeyExpired()(Handlers.prototype, 'handle', {});
  class App {}
  const imports = [keyspace.KeyspaceNotificationsModule.forRoot({ connection })];
  Module({ imports, providers: [Handlers] })(App);
  const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  globalThis.gc();
  const heapAtBoot = process.memoryUsage().heapUsed;
  delays.reset();
  return {
    status: () => app.get(keyspace.KeyspaceSubscriber).status(),
    strain: () => ({
      heapAtBoot,
      budget: getHeapStatistics().heap_size_limit / 4,
      longestStallMs: delays.max / 1e6,
    }),
  };
}
