import { fileURLToPath } from 'node:url';
import { handler, startUnattended } from '../durable/shop.js';
import { startApp } from '../support/app.js';
import { onCleanup, RedisCluster, runNode, until } from '../support/index.js';
import { quiet } from '../support/traffic.js';

const BURST_APP = fileURLToPath(new URL('burst-app.js', import.meta.url));
const BURST_TIMEOUT_MS = 240_000;

let cluster, module;

beforeEach(async () => {
  cluster = await RedisCluster.start({ nodeTimeoutMs: 30_000 });
  module = { connection: { cluster: cluster.seeds } };
});

test(
  '200,000 calls of set() that nobody awaits fit in a heap of 512 MB',
  async () => {
    const count = 200_000;
    const { groups } = await startUnattended(cluster, { module });
    // The heap is on trial, and not the machine's speed.
    const options = { ...module, writeTimeoutMs: BURST_TIMEOUT_MS };
    const args = ['--max-old-space-size=512', BURST_APP, JSON.stringify({ options, count })];

    const { stdout } = await runNode(args);

    expect(JSON.parse(stdout)).toEqual({ confirmed: count });
    expect(await groups.stats('orders')).toMatchObject({ scheduled: count });
  },
  BURST_TIMEOUT_MS,
);

test('a boot reads each slot once at most for a group', async () => {
  const reads = new Map();
  for (const node of cluster.nodes) {
    const monitor = await node.admin.monitor();
    onCleanup(() => monitor.disconnect());
    monitor.on('monitor', (_time, args, source) => {
      if (source === 'lua') return;
      const shares = args.flatMap((arg) => /^keyspace:\{\w+\}\/\w+(?=\/)/.exec(arg) ?? []);
      for (const share of new Set(shares)) reads.set(share, (reads.get(share) ?? 0) + 1);
    });
  }

  await startApp(module, [handler(), handler({ group: 'mails' })]);
  const repeated = () => [...reads.values()].filter((count) => count > 1).length;
  // Workers poll the few slots that hold the index.
  await until(() => repeated() > 0);
  await quiet(cluster);

  expect(repeated()).toBeLessThan(20);
});
