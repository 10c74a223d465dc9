// Prints the tenant that each call saw. cls-hooked hooks the whole process, so it gets its own.
import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { createNamespace } from 'cls-hooked';
import * as keyspace from 'nestjs-keyspace-notifications';
import { until } from '../support/until.js';

const session = createNamespace('request');
const asTenant = (tenant, run) =>
  session.runAndReturn(() => session.set('tenant', tenant) && run());
const seen = { durable: [], plain: [] };

class App {}
const imports = [keyspace.KeyspaceNotificationsModule.forRoot({ connection: process.argv[2] })];
const useFactory = (subscriber) => {
  const record = (kind) => async () => seen[kind].push(session.get('tenant') ?? null);
  const durable = { group: 'orders' };
  subscriber.register('close', keyspace.OnKeyExpired('order:*', { durable }), record('durable'));
  subscriber.register('audit', keyspace.OnKeySet('order:*'), record('plain'));
};
const providers = [{ provide: 'handlers', inject: [keyspace.KeyspaceSubscriber], useFactory }];
Module({ imports, providers })(App);

const boot = () => NestFactory.createApplicationContext(App, { logger: false });
const app = await asTenant('boot', boot);
const keys = app.get(keyspace.ExpiringKeys);
for (const [n, ttlMs] of [0, 20, 0].entries()) {
  await asTenant(`tenant ${n}`, () => keys.set(`order:${n}`, '', { ttlMs }));
  await until(() => seen.durable.length > n && seen.plain.length > n);
}
await app.close();
console.log(JSON.stringify(seen));
