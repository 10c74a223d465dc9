import { ALL_CHANNELS, RedisCluster } from '../support/index.js';
import { expectBothHandlersToWork, reset, startWithCoupons, template } from './shop.js';

const LOGIN = { username: 'app', password: 'secret' };

let cluster;

beforeAll(async () => {
  cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
  for (const node of cluster.nodes) {
    await node.call(
      'ACL',
      'SETUSER',
      'app',
      'on',
      '>secret',
      '~*',
      ...ALL_CHANNELS,
      '+@all',
      '-config',
    );
  }
});
beforeEach(() => reset(cluster));

async function turnOn(nodes) {
  for (const node of nodes) await node.call('CONFIG', 'SET', 'notify-keyspace-events', 'KEg$hxe');
}

test.each(['', 'app:', '{app}:'])(
  'every primary is probed, with keyPrefix %j',
  async (keyPrefix) => {
    await turnOn(cluster.nodes);

    const shop = await startWithCoupons({
      connection: template(cluster, { keyPrefix, redisOptions: LOGIN }),
    });

    expect(shop.status().state).toBe('up');
    expect(shop.logs.filter(({ message }) => message.includes('a probe heard'))).toHaveLength(3);
    await expectBothHandlersToWork(shop, cluster.client({ keyPrefix }), 'a');
  },
);

test('one silent primary fails the boot, by its address', async () => {
  const [silent, ...others] = cluster.nodes;
  await turnOn(others);

  const connection = template(cluster, { redisOptions: LOGIN });

  await expect(startWithCoupons({ connection })).rejects.toMatchObject({
    code: 'MISCONFIGURED',
    message: expect.stringContaining(`:${silent.port}`),
  });
});
