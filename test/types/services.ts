import type { HealthCheckService } from '@nestjs/terminus';
import type { TestingModule, TestingModuleBuilder } from '@nestjs/testing';
import {
  type ExpiringKeys,
  type KeyCondition,
  type KeyspaceHealth,
  KeyspaceNotificationsModule,
} from '../../lib/index.js';
import type { KeyspaceTester } from '../../lib/testing/index.js';

export async function deadlines(keys: ExpiringKeys) {
  await keys.set('a', '', { ttlMs: 1 });
  await keys.set('a', '', { at: new Date() });
  // @ts-expect-error One or the other.
  await keys.set('a', '', { ttlMs: 1, at: new Date() });
  // @ts-expect-error A bare number has no unit.
  await keys.expire('a', 1000);
}

export async function conditions(keys: ExpiringKeys, condition?: KeyCondition) {
  (await keys.cancel('a', { ifValue: 'ann' })) satisfies boolean;
  (await keys.expire('a', { ttlMs: 1 }, { ifValue: Buffer.of(1) })) satisfies boolean;
  (await keys.extend('a', 1, condition)) satisfies Date | undefined;
  // @ts-expect-error A value is a string or a Buffer.
  await keys.cancel('a', { ifValue: 7 });
  // @ts-expect-error A bare value is no condition.
  await keys.cancel('a', 'ann');
  // @ts-expect-error It is no part of the deadline.
  await keys.expire('a', { ttlMs: 1, ifValue: 'ann' });
  // @ts-expect-error set() takes none.
  await keys.set('a', '', { ttlMs: 1 }, { ifValue: 'ann' });
}

export function health(terminus: HealthCheckService, keyspace: KeyspaceHealth) {
  return terminus.check([() => keyspace.check('keyspace')]);
}

export function options() {
  KeyspaceNotificationsModule.forRootAsync({ useFactory: () => ({ configure: 'merge' }) });
  KeyspaceNotificationsModule.forRoot({ connection: process.env.REDIS_URL });
  // @ts-expect-error No such mode.
  KeyspaceNotificationsModule.forRoot({ configure: 'always' });
}

export async function tester(
  keyspace: KeyspaceTester,
  builder: TestingModuleBuilder,
): Promise<TestingModule> {
  // @ts-expect-error No such event.
  await keyspace.emit('expird', 'a');
  return keyspace.attach(builder).compile();
}
