import type { Bytes } from '../core/bytes.js';
import type { Mark } from '../core/message.js';
import { escapeGlob } from './globs.js';

// A script is atomic, so its events come in one piece. The ledger's script for writes sets a key
// before them and deletes it after them, and the name of that key says what it has recorded.

/** `base` is the name of a bucket, which ends with its hash tag. */
export function markName(
  base: Bytes,
  groups: readonly string[],
  dueAt?: number,
): Bytes | undefined {
  if (groups.length === 0) return undefined;
  return `${base}!${groups.join()}${dueAt === undefined ? '' : `@${dueAt}`}`;
}

export function markGlob(ownPrefix: Bytes): Bytes {
  return `${escapeGlob(ownPrefix)}{*}!*`;
}

/** On Cluster nearly every write has marks of its own, which differ only in their bucket. */
let last: { text?: string; mark?: Mark } = {};

/** `undefined` for any other key of the module's own. */
export function parseMark(ownPrefix: Bytes, key: Bytes): Mark | undefined {
  const at = key.indexOf('}!', ownPrefix.length);
  if (at < 0) return undefined;
  const text = key.slice(at + 2);
  if (text === last.text) return last.mark;
  const [groups, dueAt] = text.split('@');
  last = { text, mark: { groups: groups.split(','), dueAt: dueAt ? Number(dueAt) : undefined } };
  return last.mark;
}
