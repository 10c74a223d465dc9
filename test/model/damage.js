// What still holds for a story once Redis has lost some of its writes, or a ledger key is deleted.
import { isValueOf } from './values.js';

/**
 * @typedef {object} Damage
 * @property {string} what
 * @property {import('./model.js').Span} span The steps that ran in it may have been affected.
 * @property {boolean} losesEntries Otherwise the ledger has all that it takes to deliver them.
 */

const overlaps = ({ ran }, { span }) => ran.from <= span.to && span.from <= ran.to;

export function isDamaged(steps, { damages = [] }) {
  return steps.some((step) => damages.some((damage) => overlaps(step, damage)));
}

/** A mended entry may come with a new id and no value, and a cancelled one may come back. */
export function judgeDamaged(keys, steps, calls, rules) {
  const { beforeMs = 0 } = rules;
  for (const key of keys) {
    const own = steps.filter((step) => step.key === key);
    const made = calls.filter((call) => call.key === key);
    const values = own.map(({ value }) => value);
    if (made.some(({ value }) => !isValueOf({ values }, value))) {
      return 'a call has a value that its key never had';
    }
    const earliest = Math.min(...own.map(({ deadline }) => deadline?.from ?? Infinity));
    if (made.some(({ startedAt }) => startedAt < earliest - beforeMs)) return 'a call came early';
    if (!beforeMs && isLost(own.at(-1), made, rules)) return 'a delivery is missing';
  }
  return undefined;
}

/** Whatever came before it, a key's last `set()` is delivered unless its own entry was lost. */
function isLost(step, calls, { damages, horizon }) {
  if (step?.action !== 'set' || step.result !== true || step.deadline.from >= horizon) return false;
  if (damages.some((damage) => damage.losesEntries && overlaps(step, damage))) return false;
  return !calls.some(
    ({ outcome, startedAt }) => outcome === 'done' && startedAt >= step.deadline.from,
  );
}
