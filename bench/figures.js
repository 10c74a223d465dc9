import { cleanup, RedisServer } from '../test/support/index.js';

export const RUNS = Number(process.env.BENCH_RUNS ?? 5);
export const FEW_RUNS = Math.min(RUNS, 3);

export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
}

export const median = (values) => percentile(values, 0.5);

/**
 * Runs each trial on a new server, in turns, so that a slow minute of the machine hits all alike.
 * A trial returns named figures; the result has the median of each.
 */
export async function medians(trials, runs = RUNS) {
  const results = Object.fromEntries(Object.keys(trials).map((name) => [name, []]));
  for (let run = 0; run < runs; run++) {
    for (const [name, trial] of Object.entries(trials)) {
      results[name].push(await trial(await RedisServer.start()));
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
