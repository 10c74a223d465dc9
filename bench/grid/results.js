import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cache } from '../../scripts/paths.js';

const FILE = join(cache, 'grid.json');

/** The latest figures of each contender in each cell, with how they were taken. */
export const readResults = () => (existsSync(FILE) ? JSON.parse(readFileSync(FILE, 'utf8')) : []);

/** Other cells keep their figures, so that the grid can be run a row at a time. */
export function saveResults(results) {
  const kept = readResults().filter((old) => !find(results, old.row, old.cell, old.contender));
  mkdirSync(cache, { recursive: true });
  writeFileSync(FILE, `${JSON.stringify([...kept, ...results], null, 2)}\n`);
}

export const find = (results, row, cell, contender) =>
  results.find((r) => r.row === row && r.cell === cell && r.contender === contender);
