import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventEmitterModule } from '@nestjs/event-emitter';
import { Cluster } from 'ioredis';
import * as keyspace from 'nestjs-keyspace-notifications';
import { CONCURRENCY, HOUR_MS, idOf, orderJson } from '../orders.js';

const GROUP = 'orders';
/** A reminder's key expires this long after the plan's time, at which the reminder is due. */
const BEFORE_MS = 300_000;

const FAILURES = {
  retry: () => new Error('The database is down'),
  dead: () => new keyspace.UnrecoverableError('There is no such order'),
};

function decoratorsFor({ mode, handlers, concurrency = CONCURRENCY, shared, failure }, schema) {
  if (mode === 'set') {
    const options = (n) => (shared ? { shared: { group: `h${n}` } } : {});
    return Array.from({ length: handlers }, (_, n) => keyspace.OnKeySet(`h${n}:*`, options(n)));
  }
  if (mode === 'plain') return [keyspace.OnKeyExpired('order:*', { concurrency })];
  const durable = {
    group: GROUP,
    ...(schema && { schema }),
    ...(failure && { backoffMs: HOUR_MS }),
  };
  return mode === 'reminder'
    ? [keyspace.OnKeyExpiring('order:*', { concurrency, durable, beforeMs: BEFORE_MS })]
    : [keyspace.OnKeyExpired('order:*', { concurrency, durable })];
}

function handlerFor({ mode, isAsync = mode !== 'set', handlerMs, failure }, tally) {
  const count = (event) => tally.add(tally.needsIds && idOf(event.key));
  if (!isAsync) return count;
  if (mode === 'set' || mode === 'plain') return async (event) => count(event);
  return async (event) => {
    count(event);
    // BullMQ hands its handler a parsed order, so this one gets as far.
    tally.keep(
      event.data ?? (typeof event.value === 'string' ? JSON.parse(event.value) : event.value),
    );
    if (handlerMs) await sleep(handlerMs);
    if (failure) throw FAILURES[failure]();
  };
}

async function orderSchema() {
  const { z } = await import('zod');
  return z.object({ id: z.string(), sku: z.string(), qty: z.int(), cents: z.int() });
}

/** The built package in a Nest app, with its defaults. */
export async function start(options, tally) {
  const { connection, seeds, keyPrefix, workers, bytes, around, waitForReplicas } = options;
  class Handlers {}
  decoratorsFor(options, options.schema && (await orderSchema())).forEach((decorate, n) => {
    const handle = handlerFor(options, tally);
    Object.defineProperty(Handlers.prototype, `handle${n}`, { value: handle });
    decorate(Handlers.prototype, `handle${n}`, { value: handle });
  });
  Injectable()(Handlers);

  class App {}
  const keyspaceModule = keyspace.KeyspaceNotificationsModule.forRoot({
    connection: seeds ? new Cluster(seeds, { lazyConnect: true, keyPrefix }) : connection,
    workers,
    ...(around && { around: (_call, next) => next() }),
    ...(waitForReplicas === false && { waitForReplicas }),
  });
  Module({ imports: [EventEmitterModule.forRoot(), keyspaceModule], providers: [Handlers] })(App);
  const logger = options.failure ? false : ['error'];
  const app = await NestFactory.createApplicationContext(App, { logger, abortOnError: false });

  const keys = app.get(keyspace.ExpiringKeys);
  const leadMs = options.mode === 'reminder' ? BEFORE_MS : 0;
  const deadline = (at) => ({ at: new Date(at + leadMs) });
  const schedule = (id, at) => keys.set(`order:${id}`, orderJson(id, bytes), deadline(at));
  return {
    schedule,
    bulk: (orders) => Promise.all(orders.map(([id, at]) => schedule(id, at))),
    move: (id, at) => keys.expire(`order:${id}`, deadline(at)),
    cancel: (id) => keys.cancel(`order:${id}`),
    close: () => app.close(),
    status: () => app.get(keyspace.KeyspaceSubscriber).status(),
    /** Calls a method of `DurableGroups` on the orders' group. */
    async admin(method, ...args) {
      const startedAt = performance.now();
      const result = await app.get(keyspace.DurableGroups)[method](GROUP, ...args);
      return { result, ms: performance.now() - startedAt };
    },
  };
}
