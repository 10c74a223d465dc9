import type { Bytes } from './bytes.js';
import { wrongInput } from './errors.js';

export type Token =
  | { kind: 'literal'; bytes: Bytes }
  | { kind: 'class'; members: Uint8Array }
  | { kind: 'star' }
  | { kind: 'param'; name: string };

const MAX_BYTES = 1024;
const ANY_BYTE = new Uint8Array(256).fill(1);

/** Errors complete the sentence "the pattern ...". */
export function parsePattern(source: Bytes): Token[] {
  if (source.length > MAX_BYTES) {
    throw wrongInput(`has ${source.length} bytes; shorten it to ${MAX_BYTES}`);
  }
  const tokens: Token[] = [];
  for (let at = 0; at < source.length; at++) {
    const last = tokens.at(-1);
    if (source[at] === '*') {
      if (last?.kind !== 'star') tokens.push({ kind: 'star' });
    } else if (source[at] === '?') {
      tokens.push({ kind: 'class', members: ANY_BYTE });
    } else if (source[at] === '[') {
      const members = new Uint8Array(256);
      at = readClass(source, at + 1, members);
      tokens.push({ kind: 'class', members });
    } else if (source[at] === '<') {
      const name = readName(source.slice(at), tokens);
      at += name.length + 1;
      tokens.push({ kind: 'param', name });
    } else {
      if (source[at] === '\\' && at + 1 < source.length) at++;
      if (last?.kind === 'literal') last.bytes += source[at];
      else tokens.push({ kind: 'literal', bytes: source[at] });
    }
  }
  return tokens;
}

function readName(rest: Bytes, earlier: Token[]): string {
  const name = /^<([A-Za-z]\w*)>/.exec(rest)?.[1];
  if (!name)
    throw wrongInput('has a "<" that begins no <name>; write \\< for the character itself');
  if (earlier.some((token) => token.kind === 'param' && token.name === name)) {
    throw wrongInput(`has <${name}> twice; rename one`);
  }
  return name;
}

/** Returns where the class ends. As in Redis, one left open runs to the end of the pattern. */
function readClass(source: Bytes, at: number, members: Uint8Array): number {
  const negated = source[at] === '^';
  if (negated) at++;
  // Redis on x86-64 orders the ends of a range as signed bytes.
  const signed = (index: number) => (source.charCodeAt(index) << 24) >> 24;
  for (; at < source.length && source[at] !== ']'; at++) {
    if (source[at] === '\\' && at + 1 < source.length) {
      members[source.charCodeAt(++at)] = 1;
    } else if (source[at + 1] === '-' && at + 2 < source.length) {
      const ends = [signed(at), signed(at + 2)];
      for (let byte = Math.min(...ends); byte <= Math.max(...ends); byte++) members[byte & 255] = 1;
      at += 2;
    } else {
      members[source.charCodeAt(at)] = 1;
    }
  }
  if (negated) members.forEach((member, byte) => (members[byte] = 1 - member));
  return at;
}
