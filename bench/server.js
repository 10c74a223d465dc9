import { deadlineOf, orderJson } from './orders.js';

const BATCH = 1000;
const SLOW_LOG_LENGTH = 100_000;

/** Options for a server with the append-only file on, synced each second. */
export const WITH_AOF = { args: ['--appendonly', 'yes'] };

/** Sums a field of `INFO` over a server or a cluster's nodes. */
export async function infoField(target, section, field) {
  const pattern = new RegExp(`^${field}:(\\S+)`, 'm');
  const infos = await callAll(target, 'INFO', section);
  return infos.reduce((sum, info) => sum + Number(pattern.exec(info)[1]), 0);
}

export async function serverCpuMs(target) {
  const fields = ['used_cpu_user', 'used_cpu_sys'].map((field) => infoField(target, 'cpu', field));
  return 1000 * (await Promise.all(fields)).reduce((sum, seconds) => sum + seconds);
}

/** Empties the slow log, which from now on takes the calls of at least that length. */
export async function startSlowLog(target, microseconds) {
  await callAll(target, 'CONFIG', 'SET', 'slowlog-log-slower-than', microseconds);
  await callAll(target, 'CONFIG', 'SET', 'slowlog-max-len', SLOW_LOG_LENGTH);
  await callAll(target, 'SLOWLOG', 'RESET');
}

/** The longest call in the slow log, which counts time spent waiting for a core too. 0 if none. */
export async function longestCallMs(target) {
  const entries = (await callAll(target, 'SLOWLOG', 'GET', SLOW_LOG_LENGTH)).flat();
  return entries.reduce((most, [, , microseconds]) => Math.max(most, microseconds), 0) / 1000;
}

const callAll = (target, ...command) =>
  Promise.all((target.nodes ?? [target]).map((node) => node.call(...command)));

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
