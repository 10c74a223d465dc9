// An ESM app with a CommonJS library. Its argument says which of the two loads the package first.
import { deepStrictEqual, rejects } from 'node:assert';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

const { keyspace, library } = await import(`./${process.argv[2]}-first.mjs`);

class App {}
Module({
  imports: [keyspace.KeyspaceNotificationsModule.forRoot({ connection: process.env.REDIS_URL })],
  providers: [library.Library],
})(App);

const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
const [keys, groups] = app.get(library.Library).services;
deepStrictEqual(await groups.list(), []);
await rejects(keys.set('order:1', 'no group takes it', { ttlMs: 1 }), library.KeyspaceError);
await app.close();
