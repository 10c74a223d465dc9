import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { OnKeyExpired } from '../../lib/index.js';
import { luaSources } from '../../scripts/lua.js';
import { loadLedger } from '../durable/format-1/ledgers.js';
import { snapshot } from '../durable/shop.js';
import { recorder, startApp } from '../support/app.js';
import { RedisCluster, RedisSentinelSet, serverVersion, until } from '../support/index.js';
import { itFrom } from '../support/versions.js';
import {
  asUser,
  durableOrders,
  expectDelivery,
  expectExpiry,
  flagsOf,
  orders,
  PATIENT,
  reasons,
  SETTING,
  sorted,
  startServer,
  warnings,
} from './helpers.js';

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const page = read('docs/deployment.md');

/** The rules of the page's `ACL SETUSER` line for that user, after its password. */
function rulesOf(user) {
  const [, rules] = new RegExp(`^ACL SETUSER ${user} (?:on >\\S+ )?(.+)$`, 'm').exec(page);
  return serverVersion.atLeast('7.0') ? rules : rules.replace(' +pexpiretime', '');
}

/** The rules in the page's list of optional grants. */
const optionalRules = [...page.matchAll(/^- `([+&~].+?)`: /gm)]
  .map(([, rules]) => rules)
  .filter((rules) => rules !== '+client|no-touch' || serverVersion.atLeast('7.2'))
  .concat(serverVersion.atLeast('6.2') ? [] : '+hello')
  .join(' ');

const commandsIn = (rules) => [...rules.matchAll(/\+(\w+)/g)].map(([, name]) => name);

async function refusedCommands(server) {
  const log = await server.call('ACL', 'LOG', 128);
  const field = (entry, name) => entry[entry.indexOf(name) + 1];
  const ofCommands = log.filter((entry) => field(entry, 'reason') === 'command');
  return ofCommands.map((entry) => field(entry, 'object').split('|')[0]);
}

/** All that was refused must be something that the module can do without. */
async function expectOnlyOptionalRefused(server) {
  // Only Redis 6.0 can refuse `HELLO`.
  const optional = [...commandsIn(optionalRules), 'hello'];
  const refused = await refusedCommands(server);
  expect(refused.filter((name) => !optional.includes(name))).toEqual([]);
}

async function startRestricted(user, flags) {
  const server = await startServer(flags, ['--maxmemory', '100mb']);
  return { server, connection: await asUser(server, rulesOf(user)) };
}

async function exerciseWrites({ keys, groups }, server) {
  await keys.set('order:moved', 'a', { ttlMs: 600_000 });
  expect(await keys.expire('order:moved', { ttlMs: 900_000 })).toBe(true);
  expect(await groups.stats('close')).toMatchObject({ scheduled: 1 });
  expect(await keys.cancel('order:moved')).toBe(true);
  await server.call('HSET', 'order:hash', 'total', 5);
  expect(await keys.expire('order:hash', { ttlMs: 600_000 })).toBe(true);
  expect(await keys.cancel('order:hash')).toBe(true);
}

/** Runs a group through retries, dead letters and removal. */
async function exerciseGroup(server, connection, watch) {
  const durable = { group: 'close', attempts: 2, backoffMs: 1, watch };
  const handler = recorder(OnKeyExpired('order:<id>', { durable }), ({ params }) => {
    if (params.id === 'bad') throw new Error('declined');
  });
  const app = await startApp({ connection }, [handler]);
  const { keys, groups } = app;
  const hasDeadLetter = async () => (await groups.stats('close')).dead === 1;

  await exerciseWrites(app, server);
  await expectDelivery(app, handler);
  await keys.set('order:bad', 'a', { at: new Date(1000) });
  await until(hasDeadLetter);
  expect(JSON.stringify(await groups.deadLetters('close'))).toContain('declined');
  expect(await groups.replay('close')).toBe(1);
  await until(hasDeadLetter);
  expect(await groups.discard('close')).toBe(1);
  if (watch) await expectExpiry(server, handler);

  await keys.set('order:pending', 'a', { ttlMs: 600_000 });
  await server.call('CLIENT', 'KILL', 'USER', 'app');
  await until(() => app.gaps().length > 0 && !app.status().scanning);
  await expectDelivery(app, handler);
  await until(() => app.status().state === 'up');
  await app.app.close();

  const tool = await startApp({ connection, workers: false });
  await until(() => tool.groups.remove('close'), PATIENT);
  await expectOnlyOptionalRefused(server);
}

it("serves a plain handler with Redis's timing", async () => {
  const { server, connection } = await startRestricted('plain', 'Ex');
  const handler = orders({ onTime: false });
  const app = await startApp({ connection }, [handler]);
  expect(app.status().state).toBe('up');
  await expectExpiry(server, handler);
  expect(warnings(app)).toEqual([]);
  await expectOnlyOptionalRefused(server);
});

it('serves a plain handler on time', async () => {
  const { server, connection } = await startRestricted('on-time', 'Egx');
  await server.call('DEBUG', 'SET-ACTIVE-EXPIRE', 0);
  await server.call('SET', 'order:before-boot', 1, 'PX', 100);
  const handler = orders();
  const app = await startApp({ connection }, [handler]);

  await expectExpiry(server, handler);
  await until(() => handler.keys().includes('order:before-boot'));
  expect(app.status().state).toBe('up');
  expect(warnings(app)).toEqual([]);
  await expectOnlyOptionalRefused(server);
});

it('serves a durable group', async () => {
  const { server, connection } = await startRestricted('durable', 'Eg$hxe');
  await exerciseGroup(server, connection, true);
});

it('serves a durable group with watch: false', async () => {
  const { server, connection } = await startRestricted('unwatched', '');
  await exerciseGroup(server, connection, false);
});

it.each([true, false])('serves a producer with workers: %s', async (workers) => {
  const { server, connection } = await startRestricted('unwatched', '');
  const handler = durableOrders();
  const { groups } = await startApp({ connection: server.url }, [handler]);
  const { keys, status } = await startApp({ connection, workers });

  await exerciseWrites({ keys, groups }, server);
  await expectDelivery({ keys, groups }, handler);
  expect(status().state).toBe('up');
  await expectOnlyOptionalRefused(server);
});

it('serves plain and durable handlers on Cluster', async () => {
  const cluster = await RedisCluster.start({ args: [`--${SETTING}`, 'Eg$hxe'] });
  const logIn = async (mode) => {
    for (const node of cluster.nodes) await asUser(node, `${rulesOf(mode)} ${rulesOf('app')}`);
    return cluster.client({
      lazyConnect: true,
      redisOptions: { username: 'app', password: 'secret' },
    });
  };
  const client = cluster.client();

  for (const [mode, handler] of [
    ['on-time', orders()],
    ['durable', durableOrders()],
  ]) {
    const app = await startApp({ connection: await logIn(mode) }, [handler]);
    for (let count = 0; count < 6; count++) await expectExpiry(client, handler);
    if (mode === 'durable') await expectDelivery(app, handler);
    expect(app.status()).toMatchObject({ state: 'up', problems: [] });
    await app.app.close();
  }
  for (const node of cluster.nodes) await expectOnlyOptionalRefused(node);
});

itFrom('6.2')("follows a Sentinel's switch", async () => {
  const set = await RedisSentinelSet.start({ args: [`--${SETTING}`, 'Egx'], downAfterMs: 30_000 });
  for (const node of set.nodes) await asUser(node, rulesOf('on-time'));
  const [sentinel] = set.sentinels;
  const { username, password } = await asUser(sentinel, rulesOf('sentinel'));
  const login = { username, password, sentinelUsername: username, sentinelPassword: password };
  const handler = orders();
  const app = await startApp({ connection: { ...set.connection, ...login } }, [handler]);
  await until(async () => /user=app/.test(await sentinel.call('CLIENT', 'LIST', 'TYPE', 'pubsub')));

  const heir = await set.failover();
  await until(() => reasons(app).includes('failover'), PATIENT);
  await expectExpiry(heir, handler);
});

it('lets the probe stand in for CONFIG GET', async () => {
  const server = await startServer('Ex');
  const connection = await asUser(server, `${rulesOf('plain')} ${optionalRules} -config`);
  const { status } = await startApp({ connection }, [orders({ onTime: false })]);
  expect(status()).toMatchObject({ state: 'up', nodes: [{ flags: undefined, unverified: '' }] });
});

it('is refused nothing with the optional grants, and gets what they buy', async () => {
  const server = await startServer();
  const connection = await asUser(server, `${rulesOf('durable')} ${optionalRules}`);
  const [plain, durable] = [orders(), durableOrders()];
  const app = await startApp({ connection }, [plain, durable]);

  expect(await flagsOf(server)).toBe(sorted('KEg$hxe'));
  // One for the orders, and one for the ledger's marks.
  expect(await server.call('PUBSUB', 'NUMPAT')).toBe(2);
  await expectExpiry(server, plain, durable);
  await server.call('FLUSHALL');
  await until(() => reasons(app).includes('flush'));
  expect(await server.call('ACL', 'LOG')).toEqual([]);
});

itFrom('7.0')('refuses the recommended user nothing', async () => {
  const server = await startServer('KEg$hxe');
  const connection = await asUser(server, rulesOf('recommended'));
  const [plain, shared] = [orders(), orders({ shared: { group: 'audit' } })];
  const durable = durableOrders();
  const app = await startApp({ connection }, [plain, shared, durable]);

  await exerciseWrites(app, server);
  await expectDelivery(app, durable);
  await expectExpiry(server, plain, shared, durable);

  expect(await server.call('ACL', 'LOG')).toEqual([]);
  const user = server.client(connection);
  expect(await user.call('WAIT', 0, 1)).toBe(0);
  await expect(user.call('FLUSHALL')).rejects.toThrow('NOPERM');
});

it.each(['durable', 'unwatched'])('grants %s each command of the scripts, however rare', (user) => {
  const source = luaSources()
    .map(([, text]) => text)
    .join();
  const used = [...source.matchAll(/call\('([A-Z]+)'/g)].map(([, name]) => name.toLowerCase());
  const granted = commandsIn(new RegExp(`^ACL SETUSER ${user} .+$`, 'm').exec(page)[0]);
  expect(used.length).toBeGreaterThan(0);
  // A script does without `INFO`.
  expect(used.filter((name) => !granted.includes(name) && name !== 'info')).toEqual([]);
});

describe('on the rules of release 0.1.0', () => {
  const producer =
    'resetchannels ~order:* ~keyspace:* +eval +evalsha +time +exists +type +pttl +get +strlen +set ' +
    '+pexpireat +unlink +hget +hmget +hgetall +hscan +hset +hincrby +hdel +zadd +zrem +zrange +zcard +zcount';
  const unwatched = `${producer} +hsetnx +zrangebyscore +zrangebylex +zremrangebyrank`;
  const watching = '&__keyevent@0__:* +subscribe +config|get +scan +zscan +zscore';
  const durable = `${unwatched} ${watching}${serverVersion.atLeast('7.0') ? ' +pexpiretime' : ''}`;

  it.each([
    ['a durable group', durable, 'durable', [{ watch: true }]],
    ['a group with watch: false', unwatched, 'unwatched', [{ watch: false }]],
    ['a producer', producer, 'unwatched', []],
  ])('%s names all that is missing, and migrates once it has that', async (_, rules, user, own) => {
    const server = await startServer('Eg$hxe');
    await loadLedger(server.admin, 'standalone');
    const before = await snapshot(server);
    const connection = await asUser(server, rules);
    const open = async () => {
      const handlers = own.map(({ watch }) =>
        recorder(OnKeyExpired('order:<id>', { durable: { group: 'orders', watch } })),
      );
      const app = await startApp({ connection }, handlers);
      await app.keys.set('order:new', 'a', { ttlMs: 600_000 });
      return app;
    };

    const { code, message } = await open().catch((error) => error);
    const missing = commandsIn(rulesOf(user)).filter((name) => !commandsIn(rules).includes(name));
    expect(code).toBe('MISCONFIGURED');
    expect(new Set(commandsIn(message))).toEqual(new Set(missing));
    expect(await snapshot(server)).toEqual(before);

    await server.call('ACL', 'SETUSER', 'app', ...missing.map((name) => `+${name}`));
    await server.call('ACL', 'LOG', 'RESET');
    const { groups } = await open();
    expect(await groups.stats('orders')).toMatchObject({ scheduled: 10 });
    await expectOnlyOptionalRefused(server);
  });
});
