import { TcpProxy } from '../../test/support/index.js';
import { buildBacklog, drainBacklog } from '../backlog.js';
import { Contender } from '../contender.js';
import { medians, print } from '../figures.js';
import { MACHINE } from '../machine.js';
import { HOUR_MS, pendingPlan } from '../orders.js';
import { serverCpuMs } from '../server.js';
import { chosen, ROUNDS, scaled } from '../settings.js';
import { CELLS, CONTENDERS, ROWS, targetOf } from './cases.js';
import { find, saveResults } from './results.js';

const ORDERS = scaled(20_000);

/** The cells of a series run in one process, each on the orders that the one before has left. */
const SERIES = [['schedule', 'move', 'cancel'], ['bulk'], ['drain']];

export const GRID_WORDS = [...Object.keys(ROWS), ...Object.keys(CELLS), ...CONTENDERS];

/** Gives its figures under names such as `move rate`. Writes have a worker in their process. */
const trial = (name, row, cells) => async (servers) => {
  const options = { mode: 'durable', ...row.options };
  const link = row.roundTripMs ? await TcpProxy.start(servers) : servers;
  if (row.roundTripMs) link.slowDown(row.roundTripMs);
  if (cells.includes('drain')) {
    await buildBacklog(name, servers, options, ORDERS);
    return named('drain', await drainBacklog(name, servers, options, ORDERS, link));
  }
  const contender = await Contender.start(name, link, options);
  const figures = {};
  for (const cell of cells) {
    const plan = pendingPlan(ORDERS);
    if (cell === 'move') plan.firstAt += HOUR_MS;
    const before = await serverCpuMs(servers);
    const rate = (1000 * ORDERS) / (await contender.ask(cell, plan));
    const redisUs = (1000 * ((await serverCpuMs(servers)) - before)) / ORDERS;
    Object.assign(figures, named(cell, { rate, redisUs }));
  }
  return figures;
};

const named = (cell, figures) =>
  Object.fromEntries(Object.entries(figures).map(([name, value]) => [`${cell} ${name}`, value]));

async function runSeries(rowName, cells) {
  const row = ROWS[rowName];
  const trials = chosen(CONTENDERS).map((name) => [name, trial(name, row, cells)]);
  // A bulk of orders keeps the processors busy, however slow the link.
  const sideBySide = row.mostlyWaits && !cells.includes('bulk');
  const figures = await medians(Object.fromEntries(trials), { start: row.start, sideBySide });
  return Object.entries(figures).flatMap(([contender, of]) =>
    cells.map((cell) => ({
      row: rowName,
      cell,
      contender,
      rate: of[`${cell} rate`],
      redisUs: of[`${cell} redisUs`],
      bootMs: of[`${cell} bootMs`],
      method: `${MACHINE}; ${ORDERS.toLocaleString('en')} orders; rounds: ${ROUNDS}`,
    })),
  );
}

function printRow(row, results) {
  const lines = Object.keys(CELLS).flatMap((cell) => {
    const [ours, theirs] = CONTENDERS.map((contender) => find(results, row, cell, contender));
    if (!ours && !theirs) return [];
    const line = {
      'orders/s': ours?.rate,
      "BullMQ's": theirs?.rate,
      ratio: ours && theirs && ours.rate / theirs.rate,
      target: targetOf(row, cell),
      'Redis µs': ours?.redisUs,
      "BullMQ's µs": theirs?.redisUs,
    };
    return [[cell, Object.fromEntries(Object.entries(line).filter(([, value]) => value))]];
  });
  print(`${ROWS[row].title}, ${ORDERS.toLocaleString('en')} orders`, Object.fromEntries(lines));
}

export async function grid() {
  const wanted = chosen(Object.keys(CELLS));
  for (const row of chosen(Object.keys(ROWS))) {
    const results = [];
    for (const series of SERIES) {
      const cells = series.slice(0, series.findLastIndex((cell) => wanted.includes(cell)) + 1);
      if (cells.length > 0) results.push(...(await runSeries(row, cells)));
    }
    saveResults(results);
    printRow(row, results);
  }
}
