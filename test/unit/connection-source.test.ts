import { Cluster, Redis } from 'ioredis';
import { resolveConnection } from '../../lib/redis/connection-source.js';

const host = 'redis://:s3cret@cache.invalid';
const lazyConnect = true;

it.each([
  ['options', () => ({ host })],
  ['a client', () => new Redis({ host, lazyConnect })],
  ['a Sentinel', () => ({ sentinels: [{ host }], name: 'main' })],
  ['a seed', () => new Cluster([{ host }], { lazyConnect })],
])('a URL as the host of %s is refused, and not shown', (_, connection) => {
  const resolve = () => resolveConnection(connection());
  expect(resolve).toThrow('has a URL as a `host`');
  expect(resolve).not.toThrow('s3cret');
});

it.each([[{ sentinels: [{ host: 'cache.invalid' }] }], [{ sentinels: [], name: 'main' }]])(
  '%j is refused',
  (connection) => {
    expect(() => resolveConnection(connection)).toThrow(
      'needs a list of `sentinels` and the `name`',
    );
  },
);

const address = { host: 'cache.invalid', port: 7000, db: 2, password: 'p@ss' };

it.each([
  ['valkey://:p%40ss@cache.invalid:7000/2', address],
  ['valkeys://:p%40ss@cache.invalid:7000/2', { ...address, tls: true }],
  ['REDISS://:p%40ss@cache.invalid:7000/2', { ...address, tls: true }],
  ['  redis://:p%40ss@cache.invalid:7000/2\r\n', address],
  ['/run/redis.sock\n', { path: '/run/redis.sock' }],
  [
    { url: 'rediss://:p%40ss@cache.invalid:7000/1', db: 2, tls: { ca: 'x' }, password: undefined },
    { ...address, tls: { ca: 'x' } },
  ],
  [{ host: 'cache.invalid', ttl: 60 }, { host: 'cache.invalid' }],
  [{ port: 7000, sentinelCommandTimeout: 1, commandTimeout: 1, tls: {} }, { port: 7000 }],
])('%j is understood', (connection, options) => {
  expect(resolveConnection(connection).options).toMatchObject(options);
});

it("the login and TLS of a seed's URL hold for all nodes", () => {
  const { options } = resolveConnection({ cluster: ['valkeys://app:pw@a.invalid', 'b.invalid:1'] });
  expect(options).toMatchObject({ username: 'app', password: 'pw', tls: true });
});

it.each([
  [{ hostname: 'cache.invalid', port: 7000 }, 'ioredis has no option "hostname"'],
  [{ uri: host }, 'ioredis has no option "uri"'],
  [{ url: host, host: 'other.invalid' }, 'has both `url` and `host`'],
  [{ cluster: ['cache.invalid'], password: 's3cret' }, 'takes `password` in `redisOptions`'],
])('%j is refused, and its password is not shown', (connection, message) => {
  expect(() => resolveConnection(connection)).toThrow(message);
  expect(() => resolveConnection(connection)).not.toThrow('s3cret');
});

it('a Cluster whose private members have changed is refused', () => {
  const cluster = new Cluster([{ host: 'cache.invalid' }], { lazyConnect });
  Reflect.deleteProperty(cluster, 'startupNodes');
  expect(() => resolveConnection(cluster)).toThrow('cannot be read in this version of ioredis');
});
