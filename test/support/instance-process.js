// The program behind `Instance`. It journals with synchronous writes, which outlive a kill -9.
import 'reflect-metadata';
import { openSync, writeSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cluster } from 'ioredis';
import {
  DurableGroups,
  ExpiringKeys,
  KeyspaceNotificationsModule,
  KeyspaceSubscriber,
  OnKeyEvent,
  OnKeyExpired,
  OnKeyExpiring,
} from 'nestjs-keyspace-notifications';

const journal = openSync(process.argv[2], 'a');
const options = JSON.parse(process.argv[3]);
const { pattern = 'order:<id>', concurrency, behaviour = {}, clockSkewMs, seeds } = options;
const trueNow = Date.now;

let release;
const released = new Promise((resolve) => (release = resolve));
let callCount = 0;

async function handle(group, event) {
  const { id, type, key, value, attempt = 1, expiredAt = event.expiresAt, signal } = event;
  const index = callCount++;
  const note = (facts) => writeSync(journal, `${JSON.stringify({ index, ...facts })}\n`);
  note({
    group,
    id,
    type,
    key,
    value,
    attempt,
    inDoubt: event.inDoubt,
    expiredAt: expiredAt?.getTime(),
    startedAt: trueNow(),
  });
  if (behaviour.crashOn?.includes(key)) process.kill(process.pid, 'SIGKILL');
  if (behaviour.hold) await released;
  if (behaviour.delayMs) await pause(behaviour.delayMs);
  const outcome = attempt <= (behaviour.failAttempts ?? 0) ? 'threw' : 'done';
  note({ outcome, endedAt: trueNow(), aborted: signal?.aborted });
  if (outcome === 'threw') throw new Error(`Attempt ${attempt} fails`);
}

function provider({ beforeMs, ...settings }) {
  const durable = { group: 'orders', ...settings };
  class Handler {
    handle(event) {
      return handle(durable.group, event);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Handler.prototype, 'handle');
  const { shared, types } = options;
  const decorate = shared
    ? OnKeyEvent(types, pattern, { shared, concurrency })
    : beforeMs
      ? OnKeyExpiring(pattern, { beforeMs, durable, concurrency })
      : OnKeyExpired(pattern, { durable, concurrency });
  decorate(Handler.prototype, 'handle', descriptor);
  return Handler;
}

function skewClock() {
  globalThis.Date = class extends Date {
    constructor(...args) {
      super(...(args.length > 0 ? args : [Date.now()]));
    }

    static now() {
      return trueNow() + clockSkewMs;
    }
  };
}

async function boot() {
  if (clockSkewMs) skewClock();
  const connection = seeds ? new Cluster(seeds, { lazyConnect: true }) : options.connection;
  if (!connection) throw new Error('Pass `connection` or `seeds`');
  const root = {
    module: class App {},
    imports: [KeyspaceNotificationsModule.forRoot({ connection, ...options.module })],
    providers: [options.durable ?? {}].flat().map(provider),
  };
  Module({})(root.module);
  return NestFactory.createApplicationContext(root, {
    logger: ['warn', 'error'],
    abortOnError: false,
  });
}

const booted = boot();
const toDeadline = (arg) => (typeof arg === 'object' && arg.at ? { at: new Date(arg.at) } : arg);
const commands = {
  boot: () => undefined,
  keys: (app, method, ...args) => app.get(ExpiringKeys)[method](...args.map(toDeadline)),
  groups: (app, method, ...args) => app.get(DurableGroups)[method](...args),
  status: (app) => app.get(KeyspaceSubscriber).status(),
  release: () => release(),
  stop: (app) => app.close().then(() => process.channel.unref()),
};

async function answer({ serial, command, args = [] }) {
  try {
    process.send({ serial, result: await commands[command](await booted, ...args) });
  } catch ({ message, code }) {
    process.send({ serial, error: { message, code } });
    if (command === 'boot') process.channel.unref();
  }
}

process.on('message', (message) => void answer(message));
await answer({ serial: 0, command: 'boot' });
