import 'reflect-metadata';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import {
  DurableGroups,
  ExpiringKeys,
  KeyspaceNotificationsModule,
  KeyspaceSubscriber,
  OnKeyspaceGap,
} from '../../lib/index.js';
import { onCleanup, until } from './index.js';

/** A provider with one method, `Recorder.handle`, that has the decorators and keeps its events. */
export function recorder(decorators, body = (_event) => undefined) {
  const events = [];
  @Injectable()
  class Recorder {
    handle(event) {
      events.push(event);
      return body(event);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Recorder.prototype, 'handle');
  for (const decorate of [decorators].flat().reverse()) {
    decorate(Recorder.prototype, 'handle', descriptor);
  }
  return {
    provider: Recorder,
    events,
    keys: () => events.map((event) => event.key),
    /** Waits for that many events. */
    received: (count, options = {}) => until(() => events.length >= count, options),
  };
}

/** Compiles an app without starting it. `providers` takes recorders too. */
export async function compileApp(options, providers = [], metadata = {}) {
  const logs = [];
  const logAt = (level) => (message, stack) => logs.push({ level, message, stack });
  const gapRecorder = recorder(OnKeyspaceGap());
  const app = await Test.createTestingModule({
    ...metadata,
    imports: [KeyspaceNotificationsModule.forRoot(options), ...(metadata.imports ?? [])],
    providers: [gapRecorder, ...providers].map((entry) => entry.provider ?? entry),
  })
    .setLogger({ log: logAt('log'), warn: logAt('warn'), error: logAt('error') })
    .compile();
  // Closing an app whose boot failed rejects with that failure again.
  onCleanup(() => app.close().catch(() => undefined));
  const subscriber = app.get(KeyspaceSubscriber);
  return {
    app,
    subscriber,
    keys: app.get(ExpiringKeys),
    groups: app.get(DurableGroups),
    status: () => subscriber.status(),
    /** Every gap but the one of the boot. */
    gaps: () => gapRecorder.events.filter((gap) => gap.reason !== 'startup'),
    allGaps: gapRecorder.events,
    /** Nest has one logger, so the app compiled last gets the lines of all. */
    logs,
  };
}

export async function startApp(options, providers = [], metadata = {}) {
  const compiled = await compileApp(options, providers, metadata);
  await compiled.app.init();
  return compiled;
}
