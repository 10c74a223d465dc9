import { beforeAll, expect, it } from '@jest/globals';
import { Redis } from 'ioredis';
import { startApp } from '../support/app.js';
import { ALL_CHANNELS, certificates, RedisServer, runNode, until } from '../support/index.js';
import {
  bootError,
  durableOrders,
  expectDelivery,
  expectExpiry,
  NO_CONFIG,
  orders,
  SETTING,
} from './helpers.js';

const PASSWORD = 'p@ss:w/rd';

let server;
let url;
beforeAll(async () => {
  // Without CONFIG the probe opens a connection too. All must log in: the default user has a password.
  const args = [`--${SETTING}`, 'KEA', ...NO_CONFIG];
  server = await RedisServer.start({ tls: true, password: 'of-the-default-user', args });
  await server.call('ACL', 'SETUSER', 'app', 'on', `>${PASSWORD}`, '~*', ...ALL_CHANNELS, '+@all');
  url = `rediss://app:${encodeURIComponent(PASSWORD)}@${server.host}:${server.port}`;
});

it.each([
  ['options', () => ({ ...server.connection, username: 'app', password: PASSWORD })],
  [
    'a client made from a rediss:// URL',
    () => new Redis(url, { tls: { ca: certificates().ca }, lazyConnect: true }),
  ],
])('uses the private CA and the user on every connection, given %s', async (_, connection) => {
  const [plain, durable, otherDb] = [orders(), durableOrders(), orders({ db: 1 })];
  const app = await startApp({ connection: connection() }, [plain, durable, otherDb]);
  expect(app.status()).toMatchObject({ state: 'up', nodes: [{ unverified: 'e' }] });

  expect(await server.call('CLIENT', 'KILL', 'USER', 'app')).toBeGreaterThanOrEqual(3);
  await until(() => app.gaps().length > 0);
  await expectExpiry(server, plain, durable);
  await expectExpiry(server.client({ db: 1 }), otherDb);
  await expectDelivery(app, durable);
  expect(JSON.stringify([app.logs, app.status()])).not.toMatch(/p(@|%40)ss/);
});

it('takes a bare rediss:// URL when Node trusts the CA', async () => {
  const script = `
    import 'reflect-metadata';
    import { NestFactory } from '@nestjs/core';
    import { KeyspaceNotificationsModule, KeyspaceSubscriber } from 'nestjs-keyspace-notifications';
    const module = KeyspaceNotificationsModule.forRoot({ connection: process.env.REDIS_URL });
    const app = await NestFactory.createApplicationContext(module, { logger: false });
    console.log(app.get(KeyspaceSubscriber).status().state);
    await app.close();`;
  const env = { REDIS_URL: url, NODE_EXTRA_CA_CERTS: certificates().caFile };
  const { stdout } = await runNode(['--input-type=module', '--eval', script], env);
  expect(stdout).toBe('up\n');
});

it('refuses a certificate that it cannot verify', async () => {
  const { message } = await bootError({ connection: url, bootTimeoutMs: 1500 });
  expect(message).toMatch(/certificate/);
  expect(message).not.toMatch(/p(@|%40)ss/);
});
