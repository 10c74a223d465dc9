// Boots an app on the connection in its argument, closes it, and prints what is still open.
import 'reflect-metadata';
import { EventEmitter, once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cluster } from 'ioredis';
import { ExpiringKeys, KeyspaceNotificationsModule, OnKeyExpired } from '../../dist/esm/index.js';

const { seeds, connection, isReachable } = JSON.parse(process.argv[2]);
const calls = new EventEmitter();

class Shop {
  forget() {}

  close() {
    calls.emit('call');
  }
}
const decorate = (method, decorator) =>
  decorator(Shop.prototype, method, Object.getOwnPropertyDescriptor(Shop.prototype, method));
decorate('forget', OnKeyExpired('order:*'));
decorate('close', OnKeyExpired('order:*', { durable: { group: 'orders' } }));

const options = {
  connection: connection ?? new Cluster(seeds, { lazyConnect: true }),
  ...(!isReachable && { startUnhealthy: true, bootTimeoutMs: 100 }),
};
// oxlint-disable-next-line typescript/no-extraneous-class
class AppModule {}
Module({ imports: [KeyspaceNotificationsModule.forRoot(options)], providers: [Shop] })(AppModule);

const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
if (isReachable) {
  const keys = app.get(ExpiringKeys);
  await keys.set('order:later', 'x', { ttlMs: 3_600_000 });
  await Promise.all([once(calls, 'call'), keys.set('order:now', 'x', { ttlMs: 1 })]);
}
await app.close();

// A socket takes a few turns of the event loop to close.
const open = () =>
  process.getActiveResourcesInfo().filter((name) => /TCP|Timeout|Connect/.test(name));
for (let turn = 0; turn < 50 && open().length > 0; turn++) await pause(2);
console.log(JSON.stringify(open()));
