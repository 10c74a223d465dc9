import type { Bytes } from './bytes.js';
import type { Params } from './events.js';
import type { Pattern } from './pattern.js';

export interface Match<T> {
  target: T;
  params: Params;
}

interface Entry<T> {
  pattern: Pattern;
  target: T;
  rank: number;
}

class Branch<T> {
  readonly next: (Branch<T> | undefined)[] = [];
  entries: Entry<T>[] | undefined;
}

const NO_MATCHES: readonly never[] = [];

/** A trie of literal prefixes, so that a key meets only the patterns that begin as it does. */
export class PatternIndex<T> {
  private readonly root = new Branch<T>();
  private size = 0;

  add(patterns: readonly Pattern[], target: T): this {
    for (const pattern of patterns) {
      let branch = this.root;
      for (const byte of pattern.prefix) branch = branch.next[byte.charCodeAt(0)] ??= new Branch();
      (branch.entries ??= []).push({ pattern, target, rank: this.size++ });
    }
    return this;
  }

  /** Each target once, with the parameters of the first of its patterns that matches. */
  find(key: Bytes): readonly Match<T>[] {
    let matches: (Match<T> & { rank: number })[] | undefined;
    let branch: Branch<T> | undefined = this.root;
    for (let at = 0; branch; at++) {
      for (let index = 0; branch.entries && index < branch.entries.length; index++) {
        const { pattern, target, rank } = branch.entries[index];
        const params = pattern.matchAfterPrefix(key);
        if (!params) continue;
        if (matches) matches.push({ target, params, rank });
        else matches = [{ target, params, rank }];
      }
      branch = at < key.length ? branch.next[key.charCodeAt(at)] : undefined;
    }
    if (!matches || matches.length === 1) return matches ?? NO_MATCHES;
    const seen = new Set<T>();
    return matches
      .sort((a, b) => a.rank - b.rank)
      .filter(({ target }) => !seen.has(target) && seen.add(target));
  }
}
