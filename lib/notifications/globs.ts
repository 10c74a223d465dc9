import type { Bytes } from '../core/bytes.js';

/** Redis tries every subscribed pattern on every event, so many patterns slow every write. */
const MAX_SUBSCRIBED_PREFIXES = 16;

export function escapeGlob(bytes: Bytes): Bytes {
  return bytes.replace(/[*?[\]\\]/g, '\\$&');
}

/** Few prefixes that cover the given ones, none within another: overlaps would repeat events. */
export function disjointPrefixes(prefixes: readonly Bytes[]): Bytes[] {
  let cover = prefixes.slice().sort();
  for (let length = Math.max(0, ...cover.map((prefix) => prefix.length)); ; length--) {
    const kept: Bytes[] = [];
    for (const prefix of cover) {
      if (!kept.length || !prefix.startsWith(kept.at(-1)!)) kept.push(prefix.slice(0, length));
    }
    if (kept.length <= MAX_SUBSCRIBED_PREFIXES || length <= 1) return kept;
    cover = kept;
  }
}

/** One glob for a `SCAN` that has to find the keys under all of the prefixes. */
export function coveringGlob(prefixes: readonly Bytes[]): Bytes {
  const shortest = Math.min(...prefixes.map((prefix) => prefix.length));
  let glob = '';
  for (let at = 0; at < shortest; at++) {
    const bytes = [...new Set(prefixes.map((prefix) => prefix[at]))];
    glob += bytes.length === 1 ? escapeGlob(bytes[0]) : `[\\${bytes.join('\\')}]`;
  }
  return `${glob}*`;
}
