import type { Bytes } from '../core/bytes.js';
import { escapeGlob } from '../core/globs.js';
import type { Mark } from '../core/messages.js';

// A script is atomic, so its events come in one piece. The ledger's script for writes sets a key
// before them and deletes it after them, and the name of that key says what it has recorded.

/** `base` is the name of a bucket, which ends with its hash tag. */
export function markName(base: Bytes, groups: readonly string[], dueAt?: number): Bytes {
  return `${base}!${groups.join()}${dueAt === undefined ? '' : `@${dueAt}`}`;
}

export function markGlob(ownPrefix: Bytes): Bytes {
  return `${escapeGlob(ownPrefix)}{*}!*`;
}

/** `undefined` for any other key of the module's own. */
export function parseMark(ownPrefix: Bytes, key: Bytes): Mark | undefined {
  const at = key.indexOf('}!', ownPrefix.length);
  if (at < 0) return undefined;
  const [groups, dueAt] = key.slice(at + 2).split('@');
  return { groups: groups.split(','), dueAt: dueAt ? Number(dueAt) : undefined };
}
