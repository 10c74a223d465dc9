import { parseArgs } from 'node:util';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '3' }, scale: { type: 'string', default: '1' } },
});

/** The measures to run, and the parts of the fleet and the grid. */
export const WORDS = positionals;
export const ROUNDS = Math.ceil(positive('rounds'));
export const SCALE = positive('scale');

/** A measure's size, after `--scale`. */
export const scaled = (count) => Math.ceil(count * SCALE);

/** Those that the command line names, or else all. */
export function chosen(names) {
  const named = names.filter((name) => WORDS.includes(name));
  return named.length > 0 ? named : names;
}

function positive(name) {
  if (Number(values[name]) > 0) return Number(values[name]);
  throw new Error(`--${name} must be a positive number; received "${values[name]}"`);
}
