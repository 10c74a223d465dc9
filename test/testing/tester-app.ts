import { Test } from '@nestjs/testing';
import {
  DurableGroups,
  ExpiringKeys,
  KeyspaceNotificationsModule,
  KeyspaceSubscriber,
  OnKeyspaceGap,
} from '../../lib/index.js';
import { KeyspaceTester } from '../../lib/testing/index.js';
import { recorder } from '../support/app.js';
import { onCleanup } from '../support/index.js';

/** As `compileApp`, with a `KeyspaceTester` in the place of a server. */
export async function compileTester(providers, options = {}, { imports = [], groups = {} } = {}) {
  const keyspace = new KeyspaceTester({ groups });
  const gaps = recorder(OnKeyspaceGap());
  const builder = Test.createTestingModule({
    imports: [KeyspaceNotificationsModule.forRoot(options), ...imports],
    providers: [gaps, ...providers].map((entry) => entry.provider ?? entry),
  });
  const silent = { log() {}, warn() {}, error() {} };
  const app = await keyspace.attach(builder).setLogger(silent).compile();
  onCleanup(() => app.close().catch(() => undefined));
  return {
    keyspace,
    app,
    keys: app.get(ExpiringKeys),
    groups: app.get(DurableGroups),
    status: () => app.get(KeyspaceSubscriber).status(),
    allGaps: gaps.events,
  };
}

export async function startTester(providers, options = {}, extras = {}) {
  const compiled = await compileTester(providers, options, extras);
  await compiled.app.init();
  return compiled;
}
