import { medians, print } from '../figures.js';
import { CONTENDERS } from '../grid/cases.js';
import { chosen } from '../settings.js';
import { BOOT_ROW, ROWS } from './cases.js';
import { bootTrial, fleetTrial, ORDERS } from './trials.js';

export const FLEET_WORDS = [...Object.keys(ROWS), ...CONTENDERS];

/** Each line's title and figure, and the target that goes with it. */
const LINES = [
  ['schedule, orders/s', 'schedule', 'schedule'],
  ['move, orders/s', 'move', 'move'],
  ['cancel, orders/s', 'cancel', 'cancel'],
  ['drain, orders/s', 'drain', 'drain'],
  ['capacity, Redis µs', 'redisUs', 'capacity'],
  ['deadline to first call, ms', 'firstCallMs'],
];

function lineOf({ module: ours, bullmq: theirs }, figure, target) {
  const line = {
    ...(ours && { module: ours[figure] }),
    ...(theirs && { BullMQ: theirs[figure] }),
  };
  if (!target) return line;
  if (!ours || !theirs) return { ...line, target };
  // Capacity is the inverse of a cost.
  const ratio = figure === 'redisUs' ? line.BullMQ / line.module : line.module / line.BullMQ;
  return { ...line, ratio, target, met: ratio >= target };
}

async function runRow(row, trial) {
  const trials = chosen(CONTENDERS).map((name) => [name, trial(name, row)]);
  const results = await medians(Object.fromEntries(trials), { start: row.start });
  const lines = LINES.filter(([, figure]) => figure in Object.values(results)[0]).map(
    ([title, figure, cell]) => [title, lineOf(results, figure, row.targets[cell])],
  );
  print(`${row.title}, ${ORDERS.toLocaleString('en')} orders`, Object.fromEntries(lines));
}

export async function fleet() {
  for (const name of chosen(Object.keys(ROWS))) await runRow(ROWS[name], fleetTrial);
}

export function bootBacklog() {
  return runRow(BOOT_ROW, bootTrial);
}
