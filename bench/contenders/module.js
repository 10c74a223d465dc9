import 'reflect-metadata';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { EventEmitterModule } from '@nestjs/event-emitter';
import { Cluster } from 'ioredis';
import * as keyspace from 'nestjs-keyspace-notifications';
import { CONCURRENCY, idOf, orderJson } from '../orders.js';

const GROUP = 'orders';
/** A reminder's key expires this long after the plan's time, at which the reminder is due. */
const BEFORE_MS = 300_000;

function decoratorsFor({ mode, handlers, concurrency = CONCURRENCY }) {
  if (mode === 'set')
    return Array.from({ length: handlers }, (_, n) => keyspace.OnKeySet(`h${n}:*`));
  if (mode === 'plain') return [keyspace.OnKeyExpired('order:*', { concurrency })];
  const durable = { group: GROUP };
  return mode === 'reminder'
    ? [keyspace.OnKeyExpiring('order:*', { concurrency, durable, beforeMs: BEFORE_MS })]
    : [keyspace.OnKeyExpired('order:*', { concurrency, durable })];
}

function handlerFor({ mode, isAsync = mode !== 'set', handlerMs }, tally) {
  const count = (event) => tally.add(tally.needsIds && idOf(event.key));
  if (!isAsync) return count;
  if (mode === 'set' || mode === 'plain') return async (event) => count(event);
  return async (event) => {
    count(event);
    // BullMQ hands its handler a parsed order, so this one gets as far.
    if (event.value !== undefined) JSON.parse(event.value);
    if (handlerMs) await sleep(handlerMs);
  };
}

/** The built package in a Nest app, with its defaults. */
export async function start(options, tally) {
  const { connection, seeds, keyPrefix, workers, bytes } = options;
  class Handlers {}
  decoratorsFor(options).forEach((decorate, n) => {
    const handle = handlerFor(options, tally);
    Object.defineProperty(Handlers.prototype, `handle${n}`, { value: handle });
    decorate(Handlers.prototype, `handle${n}`, { value: handle });
  });
  Injectable()(Handlers);

  class App {}
  const keyspaceModule = keyspace.KeyspaceNotificationsModule.forRoot({
    connection: seeds ? new Cluster(seeds, { lazyConnect: true, keyPrefix }) : connection,
    workers,
  });
  Module({ imports: [EventEmitterModule.forRoot(), keyspaceModule], providers: [Handlers] })(App);
  const logger = ['error'];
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
    stats: () => app.get(keyspace.DurableGroups).stats(GROUP),
  };
}
