// Boots an app, and prints the address that it would dial first, or the error that comes before.
import 'reflect-metadata';
import { writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { KeyspaceNotificationsModule } from '../../dist/esm/index.js';

function finish(outcome) {
  writeSync(1, JSON.stringify(outcome));
  process.exit();
}

// The default address may be somebody's server, so this process cannot open any socket.
Socket.prototype.connect = (...args) => {
  const [{ host, port }] = args.flat();
  finish({ dials: `${host}:${port}` });
};

const [form, url] = process.argv.slice(2);
const FORMS = {
  forRoot: () => KeyspaceNotificationsModule.forRoot({ connection: url }),
  forRootAsync: () =>
    KeyspaceNotificationsModule.forRootAsync({ useFactory: () => ({ connection: url }) }),
  url: () => KeyspaceNotificationsModule.forRoot({ connection: { url, password: 'secret' } }),
  host: () => KeyspaceNotificationsModule.forRoot({ connection: { host: url, port: url } }),
  startUnhealthy: () =>
    KeyspaceNotificationsModule.forRoot({ connection: url, startUnhealthy: true }),
  bare: () => KeyspaceNotificationsModule.forRoot(),
};

try {
  class App {}
  Module({ imports: [FORMS[form]()] })(App);
  await NestFactory.createApplicationContext(App, { logger: false, abortOnError: false });
  finish({});
} catch ({ code, message }) {
  finish({ code, message });
}
