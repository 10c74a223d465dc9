import 'reflect-metadata';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventEmitterModule } from '@nestjs/event-emitter';
import { Cluster } from 'ioredis';
import * as keyspace from 'nestjs-keyspace-notifications';
import { CONCURRENCY, idOf, orderJson } from '../orders.js';

const DECORATORS = {
  plain: () => [keyspace.OnKeyExpired('order:*', { concurrency: CONCURRENCY })],
  durable: () => [
    keyspace.OnKeyExpired('order:*', { concurrency: CONCURRENCY, durable: { group: 'orders' } }),
  ],
  set: (count) => Array.from({ length: count }, (_, n) => keyspace.OnKeySet(`h${n}:*`)),
};

/** The built package in a Nest app, with its defaults. */
export async function start({ connection, seeds, mode, handlers, workers, isAsync }, tally) {
  class Handlers {}
  const count = (event) => tally.add(tally.needsIds && idOf(event.key));
  DECORATORS[mode](handlers).forEach((decorate, n) => {
    const value = (isAsync ?? mode !== 'set') ? async (e) => count(e) : (e) => count(e);
    Object.defineProperty(Handlers.prototype, `handle${n}`, { value });
    decorate(Handlers.prototype, `handle${n}`, { value });
  });
  Injectable()(Handlers);

  class App {}
  const template = seeds ? new Cluster(seeds, { lazyConnect: true }) : connection;
  const keyspaceModule = keyspace.KeyspaceNotificationsModule.forRoot({
    connection: template,
    workers,
  });
  Module({ imports: [EventEmitterModule.forRoot(), keyspaceModule], providers: [Handlers] })(App);
  const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
  const keys = app.get(keyspace.ExpiringKeys);
  return {
    schedule: (id, at) => keys.set(`order:${id}`, orderJson(id), { at: new Date(at) }),
    refresh: (id, ttlMs) => keys.expire(`order:${id}`, { ttlMs }),
    status: () => app.get(keyspace.KeyspaceSubscriber).status(),
  };
}
