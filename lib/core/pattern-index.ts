import type { Bytes } from './bytes.js';
import { NO_PARAMS, type Params } from './events.js';
import type { Pattern } from './pattern.js';

export interface Match<T> {
  target: T;
  params: Params;
}

type Ranked<T> = (Match<T> & { rank: number })[];

interface Entry<T> {
  pattern: Pattern;
  /** The result for a key that matches no other pattern, and has no parameters. */
  alone: Ranked<T>;
}

interface Branch<T> {
  next: (Branch<T> | undefined)[];
  entries: Entry<T>[];
}

const newBranch = <T>(): Branch<T> => ({ next: [], entries: [] });

const NO_MATCHES: readonly never[] = [];

/** A trie of literal prefixes, so that a key meets only the patterns that begin as it does. */
export class PatternIndex<T> {
  private readonly root = newBranch<T>();
  private size = 0;

  add(patterns: readonly Pattern[], target: T): this {
    for (const pattern of patterns) {
      let branch = this.root;
      for (const byte of pattern.prefix) branch = branch.next[byte.charCodeAt(0)] ??= newBranch();
      const alone = [{ target, params: NO_PARAMS, rank: this.size++ }];
      branch.entries.push({ pattern, alone });
    }
    return this;
  }

  /** Each target once, with the parameters of the first of its patterns that matches. */
  find(key: Bytes): readonly Match<T>[] {
    let matches: Ranked<T> | undefined;
    let branch: Branch<T> | undefined = this.root;
    for (let at = 0; branch; at++) {
      for (let index = 0; index < branch.entries.length; index++) {
        const { pattern, alone } = branch.entries[index];
        const params = pattern.matchAfterPrefix(key);
        if (!params) continue;
        const { target, rank } = alone[0];
        if (!matches) matches = params === NO_PARAMS ? alone : [{ target, params, rank }];
        // The first match may be an entry's own list, which must stay as it is.
        else if (matches.length === 1) matches = [matches[0], { target, params, rank }];
        else matches.push({ target, params, rank });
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
