// Starts and closes apps in several states, and prints what then still keeps the process alive.
import 'reflect-metadata';
import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  ExpiringKeys,
  KeyspaceNotificationsModule,
  OnKeyExpired,
  OnKeyspaceGap,
} from '../../dist/esm/index.js';

const [url, deadUrl, silentUrl] = process.argv.slice(2);
const calls = new EventTarget();

function start(options) {
  class Shop {
    handle({ key }) {
      calls.dispatchEvent(new Event(key ?? 'gap'));
    }
  }
  const decorators = [
    OnKeyExpired('cart:*', { db: [0, 1] }),
    OnKeyExpired('order:*', { durable: { group: 'orders' } }),
    OnKeyspaceGap(),
  ];
  for (const decorate of decorators) decorate(Shop.prototype, 'handle');
  class App {}
  Module({ imports: [KeyspaceNotificationsModule.forRoot(options)], providers: [Shop] })(App);
  return NestFactory.createApplicationContext(App, { logger: false, abortOnError: false });
}

const scenarios = {
  async working() {
    const app = await start({ connection: url });
    const handled = once(calls, 'order:now');
    await app.get(ExpiringKeys).set('order:later', 'x', { ttlMs: 3_600_000 });
    await app.get(ExpiringKeys).set('order:now', 'x', { ttlMs: 1 });
    await handled;
    await app.close();
  },
  withoutWorkers: async () => (await start({ connection: url, workers: false })).close(),
  reconnecting: async () =>
    (await start({ connection: deadUrl, bootTimeoutMs: 20, startUnhealthy: true })).close(),
  refusedBoot: () => start({ connection: deadUrl, bootTimeoutMs: 20 }).catch(() => undefined),
  unansweredBoot: () => start({ connection: silentUrl, bootTimeoutMs: 50 }).catch(() => undefined),
};

const leftOver = () => process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout/.test(kind));
const report = {};
for (const [name, scenario] of Object.entries(scenarios)) {
  await scenario();
  // Sockets close over a few turns of the loop. Counting turns lets no longer timer run out.
  for (let turns = 0; turns < 20 && leftOver().length > 0; turns++) {
    await new Promise((resolve) => setTimeout(resolve, 1));
    await nextTurn();
  }
  report[name] = leftOver();
}
console.log(JSON.stringify(report));
