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
