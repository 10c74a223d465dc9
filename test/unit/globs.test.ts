import fc from 'fast-check';
import { coveringGlob, disjointPrefixes, escapeGlob } from '../../lib/notifications/globs.js';
import { Pattern } from '../../lib/core/pattern.js';

const prefixOf = (units, minLength) =>
  fc.string({ unit: fc.constantFrom(...units), minLength, maxLength: 5 });

it('escapes what a glob would interpret', () => {
  expect(escapeGlob('a*b?[c]\\{d}')).toBe('a\\*b\\?\\[c\\]\\\\{d}');
});

describe('disjointPrefixes', () => {
  it.each([
    [[], []],
    [
      ['order:paid:', 'cart:', 'order:', 'cart:'],
      ['cart:', 'order:'],
    ],
    [['order:', ''], ['']],
  ])('%j gives %j', (prefixes, expected) => {
    expect(disjointPrefixes(prefixes)).toEqual(expected);
  });

  it('shortens many prefixes no more than it must', () => {
    const many = Array.from({ length: 40 }, (_, n) => `tenant:${n + 10}:`);
    expect(disjointPrefixes(many)).toEqual(['tenant:1', 'tenant:2', 'tenant:3', 'tenant:4']);
  });

  it('covers each prefix exactly once, with 16 at most', () => {
    const lists = fc.array(prefixOf('abc:', 2), { maxLength: 80, size: 'max' });
    const property = fc.property(lists, (prefixes) => {
      const cover = disjointPrefixes(prefixes);
      const counts = prefixes.map((prefix) => cover.filter((c) => prefix.startsWith(c)).length);
      expect(counts).toEqual(prefixes.map(() => 1));
      expect(cover.length).toBeLessThanOrEqual(16);
    });
    fc.assert(property, { seed: 3, numRuns: 200 });
  });
});

describe('coveringGlob', () => {
  it.each([
    [['order:'], 'order:*'],
    [['order:', ''], '*'],
    [['app:a1', 'app:b'], 'app:[\\a\\b]*'],
  ])('%j gives %s', (prefixes, glob) => {
    expect(coveringGlob(prefixes)).toBe(glob);
  });

  it('matches the keys under every prefix, whatever their characters', () => {
    const lists = fc.array(prefixOf('az*?[]^-\\', 1), { minLength: 1, maxLength: 4 });
    const property = fc.property(lists, (prefixes) => {
      const glob = new Pattern(coveringGlob(prefixes));
      return prefixes.every((prefix) => glob.match(prefix) && glob.match(`${prefix}1`));
    });
    expect(fc.check(property, { seed: 4, numRuns: 500 }).counterexample).toBeNull();
  });
});
