import { writeFileSync } from 'node:fs';
import { format } from 'prettier';
import { CELLS, CONTENDERS, ROWS } from './cases.js';
import { drawGrid } from './chart.js';
import { find, readResults } from './results.js';

const rounded = (value) => Number(value.toPrecision(3)).toLocaleString('en');

/** Each table's text for a cell, from the module's figures and BullMQ's. */
const TABLES = {
  "Rate over BullMQ's": (ours, theirs) => (ours.rate / theirs.rate).toFixed(2),
  'Orders a second: durable group / BullMQ': (...both) => pair(both, 'rate'),
  "Redis's CPU per order, in µs: durable group / BullMQ": (...both) => pair(both, 'redisUs'),
};

const pair = (both, figure) => both.map((result) => rounded(result[figure])).join(' / ');

/** Draws docs/grid.svg from the saved results, and prints their tables as Markdown. */
export async function report() {
  const results = readResults();
  const rows = Object.entries(ROWS).map(([row, { title }]) => ({
    title,
    cells: Object.entries(CELLS).map(([cell, title]) => {
      const both = CONTENDERS.map((contender) => find(results, row, cell, contender));
      if (both.includes(undefined))
        throw new Error(`First run: npm run bench -- grid ${row} ${cell}`);
      return { title, both, ratio: both[0].rate / both[1].rate };
    }),
  }));
  writeFileSync(new URL('../../docs/grid.svg', import.meta.url), drawGrid(rows));

  const tables = Object.entries(TABLES).map(([title, show]) =>
    table(title, Object.values(CELLS), rows, ({ cells }) => cells.map(({ both }) => show(...both))),
  );
  const boots = table(
    'From boot to the first call of a drain, in ms',
    ['Durable group / BullMQ'],
    rows,
    ({ cells }) => [pair(cells.at(-1).both, 'bootMs')],
  );
  const methods = new Set(results.map(({ method }) => method));
  console.log(await format([...methods, ...tables, boots].join('\n\n'), { parser: 'markdown' }));
}

function table(title, columns, rows, textsOf) {
  const lines = [
    ['Where', ...columns],
    ['---', ...columns.map(() => '--:')],
    ...rows.map((row) => [row.title, ...textsOf(row)]),
  ];
  return `${title}\n\n${lines.map((line) => `| ${line.join(' | ')} |`).join('\n')}`;
}
