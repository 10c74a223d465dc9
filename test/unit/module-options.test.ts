import { getHeapStatistics } from 'node:v8';
import { Cluster, Redis } from 'ioredis';
import { resolveOptions } from '../../lib/engine/options.js';

const SECRET = 's3cret';

function refusal(options) {
  try {
    resolveOptions(options);
  } catch (error) {
    expect(error).toMatchObject({ name: 'KeyspaceError', code: 'INVALID_INPUT' });
    return error.message;
  }
  throw new Error('The options were accepted');
}

it('fills in the defaults', () => {
  expect(resolveOptions({})).toEqual({
    source: expect.objectContaining({ db: 0, keyPrefix: '' }),
    configure: 'if-empty',
    flags: 'KEg$hxe',
    bootTimeoutMs: 10_000,
    startUnhealthy: false,
    workers: true,
    shutdownTimeoutMs: 10_000,
    prefix: 'keyspace:',
    writeTimeoutMs: 10_000,
    waitForReplicas: true,
    memoryBudgetBytes: Math.floor(getHeapStatistics().heap_size_limit / 4),
  });
});

it.each([
  [{ configure: 'always' }, `configure must be 'if-empty', 'merge' or 'never'; received "always"`],
  [{ flags: 'KEq' }, /flags must be made of the letters KEAg.*; received "KEq"/],
  [{ bootTimeoutMs: 0 }, /bootTimeoutMs must be a whole number from 1 to \d+; received 0/],
  [{ bootTimeoutMs: '500' }, /bootTimeoutMs must be a whole number .*; received "500"/],
  [{ bootTimeoutMs: Infinity }, /bootTimeoutMs must be .*; received Infinity/],
  [{ startUnhealthy: 1 }, 'startUnhealthy must be true or false; received 1'],
  [{ workers: 'false' }, `workers must be true, false or 'plain'; received "false"`],
  [{ prefix: '' }, 'prefix must be 1 to 100 characters, without braces; received ""'],
  [{ prefix: '{a}:' }, 'without braces; received "{a}:"'],
  [{ ledgerBudgetBytes: -1 }, 'ledgerBudgetBytes must be a whole number from 1; received -1'],
  [{ credentials: 'token' }, /credentials must be a function .*; received a value of type string/],
  [
    { worker: false },
    /worker is not an option; pass an object with only name, connection, .*workers/,
  ],
  [null, /options must be an object with only .*; received null/],
  [undefined, /no options.*forRoot\(\).*useFactory/],
])('refuses %j', (options, message) => {
  expect(refusal(options)).toMatch(message);
});

describe('connection', () => {
  class RedisConfig {
    host = 'cache.invalid';
  }

  it.each([
    ['a URL', 'redis://cache.invalid'],
    ['a full URL', 'rediss://user:p%40ss@[::1]:1/2?family=6'],
    ['options', { host: 'cache.invalid', port: '1', db: '2' }],
    ['options of a class', new RedisConfig()],
    ['a Redis', new Redis({ host: 'cache.invalid', lazyConnect: true })],
    ['a Cluster', new Cluster([{ host: 'cache.invalid', port: 1 }], { lazyConnect: true })],
  ])('may be %s', (_, connection) => {
    expect(resolveOptions({ connection }).connection).toBe(connection);
  });

  const url = `redis://:${SECRET}@cache.invalid`;

  it.each([
    ['an empty string', ''],
    ['a number', 1],
    ['another scheme', `http://:${SECRET}@cache.invalid`],
    ['a URL with a bad port', `${url}:99999`],
    ['a URL with a bad database', `${url}/orders`],
    ['a URL with a bare slash in its password', `redis://:${SECRET}/x@cache.invalid`],
    ['a URL with a bare percent sign in its password', `redis://:${SECRET}%@cache.invalid`],
    ['a list', [url]],
    ['a URL object', new URL(url)],
    ['a promise', Promise.resolve(url)],
    ['a `url` of another scheme', { url: `http://:${SECRET}@cache.invalid` }],
    ['a Cluster without seeds', { cluster: [] }],
    ['a Cluster with a seed that is unset', { cluster: [url, undefined] }],
    ['the socket options of node-redis', { socket: { host: 'cache.invalid' }, password: SECRET }],
    ['a client of another library', { duplicate() {}, options: { url } }],
  ])('may not be %s, and is not shown', (_, connection) => {
    const message = refusal({ connection });
    expect(message).toContain('connection must be a URL such as redis://host:6379/0');
    expect(message).not.toContain(SECRET);
  });

  it.each([
    [{ port: NaN }, 'connection.port must be a whole number from 1 to 65535; received NaN'],
    [{ port: 99_999 }, 'connection.port must be a whole number from 1 to 65535; received 99999'],
    [{ db: -1 }, /connection.db must be a whole number from 0.*; received -1/],
    [{ db: 'orders' }, /connection.db must be a whole number from 0.*; received "orders"/],
  ])('may not have %j', (connection, message) => {
    expect(refusal({ connection })).toMatch(message);
  });

  it.each([[url], [{ password: SECRET }], [{ url }]])(
    'is not shown when misplaced: %#',
    (value) => {
      expect(refusal(value)).not.toContain(SECRET);
    },
  );
});
