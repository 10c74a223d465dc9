import { deadlineOf, orderJson } from './orders.js';

const BATCH = 1000;

export async function infoField(server, section, field) {
  return Number(new RegExp(`^${field}:(\\S+)`, 'm').exec(await server.call('INFO', section))[1]);
}

export async function serverCpuMs(server) {
  const fields = ['used_cpu_user', 'used_cpu_sys'].map((field) => infoField(server, 'cpu', field));
  return 1000 * (await Promise.all(fields)).reduce((sum, seconds) => sum + seconds);
}

/** Writes the plan's orders as another service would, with `SET ... PXAT`. */
export async function writeOrders(server, plan) {
  const script = `for i = 1, #ARGV, 3 do redis.call('SET', ARGV[i], ARGV[i + 1], 'PXAT', ARGV[i + 2]) end`;
  for (let first = 0; first < plan.count; first += BATCH) {
    const args = [];
    for (let id = first; id < Math.min(first + BATCH, plan.count); id++) {
      args.push(`order:${(plan.firstId ?? 0) + id}`, orderJson(id), deadlineOf(plan, id));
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
