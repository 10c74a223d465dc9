import { setTimeout as pause } from 'node:timers/promises';
import { primariesOf } from './keys.js';
import { totalOf } from './readings.js';
import { until } from './until.js';

const WINDOW_MS = 500;
/** Idle instances poll with a few hundred a second. A loop that gets nowhere sends many thousands. */
const MOST_PER_SECOND = 1000;

/** What the primaries run, the commands inside scripts included, if that is more than idle. */
export async function excessTraffic(servers) {
  const primaries = await primariesOf(servers);
  const count = () => totalOf(primaries, 'total_commands_processed');
  const [startedAt, before] = [performance.now(), await count()];
  await pause(WINDOW_MS);
  const rate = Math.round((((await count()) - before) * 1000) / (performance.now() - startedAt));
  return rate > MOST_PER_SECOND ? `${rate} commands a second` : undefined;
}

/** Waits until the instances only poll. On Cluster a boot first looks at every slot. */
export async function quiet(servers) {
  let excess;
  await until(async () => !(excess = await excessTraffic(servers)), {
    timeoutMs: 30_000,
    message: () => `quiet, in place of ${excess}`,
  });
}
