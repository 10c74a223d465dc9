import { infoOf } from '../test/support/index.js';
import { deadlineOf, orderJson } from './orders.js';

const BATCH = 1000;

/** Options for a server with the append-only file on, synced each second. */
export const WITH_AOF = { args: ['--appendonly', 'yes'] };

/** A server, or a Cluster's nodes. */
export const nodesOf = (servers) => servers.nodes ?? [servers];

export async function serverCpuMs(servers) {
  const read = async (node, field) => Number(await infoOf(node, field, 'cpu'));
  const seconds = await Promise.all(
    nodesOf(servers).flatMap((node) => [read(node, 'used_cpu_user'), read(node, 'used_cpu_sys')]),
  );
  return 1000 * seconds.reduce((sum, each) => sum + each);
}

/** Writes the plan's orders as another service would, with `SET ... PXAT`. */
export async function writeOrders(server, plan) {
  const script = `for i = 1, #ARGV, 3 do redis.call('SET', ARGV[i], ARGV[i + 1], 'PXAT', ARGV[i + 2]) end`;
  for (let first = 0; first < plan.count; first += BATCH) {
    const args = [];
    for (let id = first; id < Math.min(first + BATCH, plan.count); id++) {
      args.push(`order:${id}`, orderJson(id), deadlineOf(plan, id));
    }
    await server.call('EVAL', script, 0, args);
  }
}

/** Sets `count` keys, spread over the prefixes `<start>0:` to `<start><prefixes - 1>:`. */
export async function writeMany(server, { start, prefixes = 1, count, options = [] }) {
  const script = `for i = 1, ${BATCH} do
    redis.call('SET', ARGV[1] .. (i % ARGV[2]) .. ':' .. i, 'x', unpack(ARGV, 3)) end`;
  for (let written = 0; written < count; written += BATCH) {
    await server.call('EVAL', script, 0, start, prefixes, ...options);
  }
}
