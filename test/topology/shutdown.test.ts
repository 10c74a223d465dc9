import { fileURLToPath } from 'node:url';
import { RedisCluster, RedisSentinelSet, runNode } from '../support/index.js';

const APP = fileURLToPath(new URL('closing-app.js', import.meta.url));

/** Resolves only if the process ends by itself. */
async function leftOpen(settings) {
  const { stdout, stderr } = await runNode([APP, JSON.stringify(settings)]);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

test('no socket or timer is left on Cluster, even one that never answers', async () => {
  const { seeds, nodes } = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
  expect(await leftOpen({ seeds, isReachable: true })).toEqual([]);

  for (const node of nodes) node.pause();
  expect(await leftOpen({ seeds })).toEqual([]);
});

test('no socket or timer is left on Sentinel, even one that never answers', async () => {
  const { connection, sentinels } = await RedisSentinelSet.start({ downAfterMs: 30_000 });
  expect(await leftOpen({ connection, isReachable: true })).toEqual([]);

  sentinels[0].pause();
  expect(await leftOpen({ connection })).toEqual([]);
});
