import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { startApp } from '../support/app.js';
import { RedisServer, until } from '../support/index.js';
import { startTester } from './tester-app.js';

const withEmitter = () => ({ imports: [EventEmitterModule.forRoot()] });

/** An app on a real server, with the means to cause what `KeyspaceTester` pretends. */
export async function onRedis(providers, options = {}) {
  const server = await RedisServer.start();
  const started = await startApp({ connection: server.url, ...options }, providers, withEmitter());
  const errors = [];
  started.app.get(EventEmitter2).on('keyspace-notifications.error', (e) => errors.push(e));
  return {
    ...started,
    errors: () => errors,
    async expire(key, value?) {
      if (typeof value === 'object') await server.admin.hset(key, value);
      else await server.admin.set(key, value ?? '');
      if (value !== undefined) {
        // A group knows the value only if it could read the key before the end.
        await server.admin.expire(key, 3600);
        await until(async () => (await started.groups.stats('orders')).scheduled === 1);
      }
      await server.admin.pexpire(key, 20);
      await until(async () => !(await server.admin.exists(key)));
    },
    hset: (key, db) => server.client({ db }).hset(key, 'field', 'value'),
    pass: async (_ms) => {},
    reach: (condition) => until(condition),
  };
}

/** The same in memory, where nothing is polled for: once settled, it must be so. */
export async function inMemory(providers, options = {}) {
  const { keyspace, ...started } = await startTester(providers, options, withEmitter());
  return {
    ...started,
    errors: () => keyspace.errors,
    expire: (key, value?) => keyspace.expire(key, { value }),
    hset: (key, db) => keyspace.emit('hset', key, { db }),
    pass: (ms) => keyspace.advance(ms),
    reach: async (condition) => {
      await keyspace.settled();
      expect(await condition()).toBe(true);
    },
  };
}
