// Stops an app that has 100 events and 100 due orders before it. No call may meet a closed database.
import { deepStrictEqual, ok } from 'node:assert';
import { setTimeout as pause } from 'node:timers/promises';
import { Global, Injectable, Module, type OnModuleDestroy } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import {
  DurableGroups,
  ExpiringKeys,
  KeyspaceNotificationsModule,
  KeyspaceSubscriber,
  OnKeyExpired,
  OnKeySet,
} from 'nestjs-keyspace-notifications';
import { redisUrl } from './app.module.js';

const COUNT = 100;
const newTally = () => ({ begun: 0, ended: 0 });

@Injectable()
class Database implements OnModuleDestroy {
  readonly queries = { plain: newTally(), durable: newTally() };
  atClose: Database['queries'] | undefined;
  isBusy = true;

  async query(kind: 'plain' | 'durable'): Promise<void> {
    this.queries[kind].begun++;
    do await pause(10);
    while (this.isBusy);
    this.queries[kind].ended++;
  }

  onModuleDestroy(): void {
    this.atClose = structuredClone(this.queries);
  }
}

@Injectable()
class Shop {
  constructor(private readonly database: Database) {}

  @OnKeySet('price:*')
  refresh(): Promise<void> {
    return this.database.query('plain');
  }

  @OnKeyExpired('order:*', { durable: { group: 'close-orders' } })
  close(): Promise<void> {
    return this.database.query('durable');
  }
}

@Module({ providers: [Database], exports: [Database] })
class LocalDatabaseModule {}

@Global()
@Module({ providers: [Database], exports: [Database] })
class GlobalDatabaseModule {}

async function stopInBacklog(databaseModule: typeof LocalDatabaseModule): Promise<void> {
  const options = { connection: redisUrl(), shutdownTimeoutMs: 60_000 };
  @Module({
    imports: [databaseModule, KeyspaceNotificationsModule.forRoot(options)],
    providers: [Shop],
  })
  class AppModule {}

  const redis = new Redis(redisUrl());
  await redis.flushdb();
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const [database, subscriber] = [app.get(Database), app.get(KeyspaceSubscriber)];
  const { plain, durable } = database.queries;
  for (let id = 0; id < COUNT; id++) {
    await redis.set(`price:${id}`, id);
    await app.get(ExpiringKeys).set(`order:${id}`, 'unpaid', { ttlMs: 0 });
  }
  await redis.quit();
  const queue = () => subscriber.status().queues.find(({ handler }) => handler === 'Shop.refresh');
  while (plain.begun + queue()!.waiting < COUNT || durable.begun === 0) await pause(10);

  const closed = app.close();
  while (subscriber.status().state !== 'down') await pause(1);
  database.isBusy = false;
  await closed;

  const ended = (count: number) => ({ begun: count, ended: count });
  deepStrictEqual(database.atClose, { plain: ended(COUNT), durable: ended(durable.begun) });
  ok(durable.begun < COUNT, 'The stop came after the backlog.');
  deepStrictEqual(await ordersLeft(), { due: COUNT - durable.begun, running: 0 });
}

async function ordersLeft(): Promise<{ due: number; running: number }> {
  const module = KeyspaceNotificationsModule.forRoot({ connection: redisUrl(), workers: false });
  const app = await NestFactory.createApplicationContext(module, { logger: ['error'] });
  const { due, running } = await app.get(DurableGroups).stats('close-orders');
  await app.close();
  return { due, running };
}

async function main(): Promise<void> {
  for (const module of [LocalDatabaseModule, GlobalDatabaseModule]) await stopInBacklog(module);
  process.exitCode = 0;
}

// Node also exits when nothing is left to settle a promise, which must not pass for success.
process.exitCode = 1;
void main();
