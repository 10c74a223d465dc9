import { type Bytes, toBytes, toText } from './bytes.js';
import { NO_PARAMS, type Params } from './events.js';
import { parsePattern, type Token } from './pattern-syntax.js';

const COLON = 0x3a;

/** A Redis glob with `<name>` parts. Matching takes at most key length × pattern length steps. */
export class Pattern {
  /** The bytes with which every matching key begins. */
  readonly prefix: Bytes;
  private readonly tokens: Token[];
  private readonly isPrefixOnly: boolean;
  /** Per token, the furthest end tried. Ends are tried in rising order, so none needs a retry. */
  private readonly tried: number[];
  private params: Record<string, string> | undefined;

  constructor(readonly source: string) {
    this.tokens = parsePattern(toBytes(source));
    const first = this.tokens.at(0);
    this.prefix = first?.kind === 'literal' ? first.bytes : '';
    if (this.prefix) this.tokens.shift();
    this.isPrefixOnly = this.tokens.length === 1 && this.tokens[0].kind === 'star';
    this.tried = this.tokens.map(() => -1);
  }

  match(key: Bytes): Params | undefined {
    return key.startsWith(this.prefix) ? this.matchAfterPrefix(key) : undefined;
  }

  matchAfterPrefix(key: Bytes): Params | undefined {
    if (this.isPrefixOnly) return NO_PARAMS;
    for (let index = 0; index < this.tried.length; index++) this.tried[index] = -1;
    this.params = undefined;
    return this.matchFrom(key, 0, this.prefix.length) ? (this.params ?? NO_PARAMS) : undefined;
  }

  private matchFrom(key: Bytes, index: number, at: number): boolean {
    for (; index < this.tokens.length; index++) {
      const token = this.tokens[index];
      if (token.kind === 'literal') {
        if (!key.startsWith(token.bytes, at)) return false;
        at += token.bytes.length;
      } else if (token.kind === 'class') {
        if (at === key.length || !token.members[key.charCodeAt(at++)]) return false;
      } else {
        return token.kind === 'star'
          ? this.matchStar(key, index, at)
          : this.matchParam(key, index, at, token.name);
      }
    }
    return at === key.length;
  }

  private matchStar(key: Bytes, index: number, at: number): boolean {
    const shortest = index === this.tokens.length - 1 ? key.length : at;
    for (let end = Math.max(shortest, this.tried[index] + 1); end <= key.length; end++) {
      this.tried[index] = end;
      if (this.matchFrom(key, index + 1, end)) return true;
    }
    return false;
  }

  private matchParam(key: Bytes, index: number, at: number, name: string): boolean {
    let end = Math.max(at, this.tried[index]) + 1;
    for (; end <= key.length && key.charCodeAt(end - 1) !== COLON; end++) {
      this.tried[index] = end;
      if (!this.matchFrom(key, index + 1, end)) continue;
      // In `<id>*` the name takes all it can, and the star only what is left.
      if (this.tokens[index + 1]?.kind === 'star') {
        while (end < this.tried[index + 1] && key.charCodeAt(end) !== COLON) end++;
      }
      (this.params ??= {})[name] = toText(key.slice(at, end));
      return true;
    }
    return false;
  }
}

/** The parameters of the first pattern that matches. */
export function matchAny(patterns: readonly Pattern[], key: Bytes): Params | undefined {
  for (const pattern of patterns) {
    const params = pattern.match(key);
    if (params) return params;
  }
  return undefined;
}
