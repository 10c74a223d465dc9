import { expect } from '@jest/globals';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { KeyspaceError, OnKeyExpired } from '../../lib/index.js';
import { compileApp, recorder } from '../support/app.js';
import { RedisServer, serverVersion, until } from '../support/index.js';

export const SETTING = 'notify-keyspace-events';
export const NO_CONFIG = ['--rename-command', 'CONFIG', ''];

/** Room for the 5 s check or the heartbeat on a loaded machine. */
export const PATIENT = { timeoutMs: 25_000 };

export const isRedis = (minimum) => !serverVersion.isValkey && serverVersion.atLeast(minimum);

export const startServer = (flags = '', args = []) =>
  RedisServer.start({ args: [`--${SETTING}`, flags, ...args] });

export const setFlags = (server, flags) => server.call('CONFIG', 'SET', SETTING, flags);

/** Redis reorders the letters, so values are compared sorted. */
export const sorted = (flags) => Array.from(String(flags)).sort().join('');

export const rawFlagsOf = async (server) => (await server.call('CONFIG', 'GET', SETTING))[1];

export const flagsOf = async (server) => sorted(await rawFlagsOf(server));

/** Creates the user `app`, and gives the options that log in as it. */
export async function asUser(server, rules) {
  // Redis 6.0 has no rules for channels.
  const known = rules
    .split(/\s+/)
    .filter((rule) => server.atLeast('6.2') || !/^&|channels$/.test(rule));
  await server.call('ACL', 'SETUSER', 'app', 'reset', 'on', '>secret', ...known);
  return { ...server.connection, username: 'app', password: 'secret' };
}

export const orders = (options = {}) => recorder(OnKeyExpired('order:<id>', options));

export const durableOrders = (durable = {}) => orders({ durable: { group: 'close', ...durable } });

/** Gives the error with which the boot fails. */
export async function bootError(options, providers = [orders()]) {
  const { app } = await compileApp(options, providers);
  const error = await app.init().catch((failure) => failure);
  expect(error).toBeInstanceOf(KeyspaceError);
  return error;
}

/** Starts an app, and keeps the state of each status event in `states`. */
export async function startObserved(options, providers) {
  const started = await compileApp(options, providers, { imports: [EventEmitterModule.forRoot()] });
  const states = [];
  started.app.get(EventEmitter2).on('keyspace-notifications.status', (status) => {
    states.push(status.state);
  });
  await started.app.init();
  return { ...started, states };
}

let serial = 0;

/** Lets a new order expire, and waits until each handler has been called for it. */
export async function expectExpiry(server, ...handlers) {
  const key = `order:${++serial}`;
  await server.call('SET', key, 'unpaid', 'PX', 20);
  const isHeard = () => handlers.every((handler) => handler.keys().includes(key));
  await until(isHeard, { message: `the expiry of ${key}` });
  for (const handler of handlers) expect(handler.keys().filter((k) => k === key)).toEqual([key]);
  return key;
}

/** Lets an order of `ExpiringKeys` expire, and waits until it is delivered and acknowledged. */
export async function expectDelivery({ keys, groups }, handler) {
  const key = `order:${++serial}`;
  await keys.set(key, 'unpaid', { ttlMs: 20 });
  await until(() => handler.keys().includes(key), { message: `the delivery of ${key}` });
  await until(async () => (await groups.stats('close')).running === 0);
  expect(handler.events.filter((event) => event.key === key)).toMatchObject([{ value: 'unpaid' }]);
}

export const summary = ({ events }) => events.map(({ type, key }) => `${type} ${key}`);

export const reasons = (app) => app.gaps().map(({ reason }) => reason);

export const warnings = ({ logs }) =>
  logs.filter(({ level }) => level === 'warn').map(({ message }) => message);

/** Those of the one subscriber that stays, once a probe has hung up. */
export async function subscriptionsOf(server) {
  await until(async () => !/\n./.test(await server.call('CLIENT', 'LIST', 'TYPE', 'pubsub')));
  const channels = await server.call('PUBSUB', 'CHANNELS', '__key[se]*@*');
  return { channels: channels.sort(), patterns: await server.call('PUBSUB', 'NUMPAT') };
}
