// Serves one request for each of 20 tenants, and prints whose context requests and handlers saw.
// It is a process of its own because Jest cannot load nestjs-cls, which requires Nest's ES modules.
import 'reflect-metadata';
import { Controller, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { ClsModule, ClsService } from 'nestjs-cls';
import { ExpiringKeys, KeyspaceNotificationsModule, OnKeyExpired } from '../../dist/esm/index.js';
import { until } from '../support/until.js';

const TENANTS = 20;
const seen = { requests: [], order: [], cart: [] };
const tenant = () => app.get(ClsService).get('tenant') ?? null;

class Shop {
  async order() {
    await app.get(ExpiringKeys).set(`order:${tenant()}`, '', { ttlMs: 2 });
    app.get(EventEmitter2).emit('keyspace.expired', { key: `cart:${tenant()}` });
    seen.requests.push(tenant());
  }

  async close({ key }) {
    await new Promise(setImmediate);
    seen[key.split(':')[0]].push(tenant());
  }
}
const decorate = (method, ...decorators) =>
  Reflect.decorate(
    decorators,
    Shop.prototype,
    method,
    Object.getOwnPropertyDescriptor(Shop.prototype, method),
  );
decorate('order', Post());
decorate('close', OnKeyExpired('order:*', { durable: { group: 'close' } }), OnKeyExpired('cart:*'));
Controller()(Shop);

class App {}
const setup = (cls, request) => cls.set('tenant', request.headers.tenant);
Module({
  imports: [
    ClsModule.forRoot({ middleware: { mount: true, setup } }),
    EventEmitterModule.forRoot(),
    KeyspaceNotificationsModule.forRoot({ connection: process.argv[2] }),
  ],
  controllers: [Shop],
})(App);

const app = await NestFactory.create(App, { logger: ['error'], forceCloseConnections: true });
await app.listen(0, '127.0.0.1');
for (let id = 0; id < TENANTS; id++) {
  await fetch(await app.getUrl(), { method: 'POST', headers: { tenant: `tenant-${id}` } });
}
await until(() => seen.order.length === TENANTS && seen.cart.length === TENANTS);
await app.close();
console.log(JSON.stringify(seen));
