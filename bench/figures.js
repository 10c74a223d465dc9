import { cleanup, RedisServer } from '../test/support/index.js';
import { ROUNDS } from './settings.js';

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
}

const median = (values) => percentile(values, 0.5);

/**
 * Runs each trial on new servers, in turns, so that a slow minute of the machine hits all alike.
 * A trial returns named figures; the result has the median of each. With `sideBySide`, a trial's
 * rounds run at the same time, which suits only those that mostly wait.
 */
export async function medians(trials, options = {}) {
  const { rounds = ROUNDS, start = () => RedisServer.start(), sideBySide = false } = options;
  const results = mapValues(trials, () => []);
  const atOnce = sideBySide ? rounds : 1;
  for (let done = 0; done < rounds; done += atOnce) {
    for (const [name, trial] of Object.entries(trials)) {
      const running = Array.from({ length: atOnce }, async () => trial(await start()));
      results[name].push(...(await Promise.all(running)));
      await cleanup();
    }
  }
  return mapValues(results, (all) => mapValues(all[0], (_, key) => median(all.map((r) => r[key]))));
}

export function mapValues(object, change) {
  return Object.fromEntries(
    Object.entries(object).map(([key, value]) => [key, change(value, key)]),
  );
}

export function print(title, rows) {
  const rounded = (value) => (typeof value === 'number' ? Number(value.toPrecision(3)) : value);
  console.log(`\n${title}`);
  console.table(mapValues(rows, (row) => mapValues(row, rounded)));
}

/** Adds to each row its figure as a multiple of the base row's. */
export function withRatio(rows, figure, base) {
  return mapValues(rows, (row) => ({ ...row, [`× ${base}`]: row[figure] / rows[base][figure] }));
}

/** The share of one core that a process takes meanwhile, given a way to read its CPU time. */
export async function busyPercent(cpuMs, during) {
  const [before, startedAt] = [await cpuMs(), performance.now()];
  await during();
  return (100 * ((await cpuMs()) - before)) / (performance.now() - startedAt);
}
