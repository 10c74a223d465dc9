import fc from 'fast-check';
import { PatternIndex } from '../../lib/core/pattern-index.js';
import { matchAny, Pattern } from '../../lib/core/pattern.js';

const compile = (sources) => sources.map((source) => new Pattern(source));
const stringOf = (units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 4 });

it('finds each target once, with the parameters of its first matching pattern', () => {
  const index = new PatternIndex()
    .add(compile(['order:<id>', '<kind>:*', '*']), 'first')
    .add(compile(['*']), 'second')
    .add(compile(['cart:*']), 'third');
  expect(index.find('order:1')).toMatchObject([
    { target: 'first', params: { id: '1' } },
    { target: 'second', params: {} },
  ]);
});

it('does not try patterns that begin otherwise', () => {
  const other = new Pattern('cart:*');
  other.matchAfterPrefix = () => {
    throw new Error('Tried');
  };
  expect(new PatternIndex().add([other], 'carts').find('card:1')).toEqual([]);
});

it('finds what trying every pattern finds', () => {
  const source = fc
    .tuple(stringOf('aé:*?'), fc.constantFrom('', '<id>'))
    .map((parts) => parts.join(''));
  const targets = fc.array(fc.array(source, { maxLength: 3 }).map(compile), { maxLength: 6 });
  const property = fc.property(targets, stringOf(['a', ':', '\xc3\xa9']), (lists, key) => {
    const index = new PatternIndex();
    lists.forEach((patterns, target) => index.add(patterns, target));
    const expected = lists
      .map((patterns, target) => ({ target, params: matchAny(patterns, key) }))
      .filter(({ params }) => params);
    expect(index.find(key).map(({ target, params }) => ({ target, params }))).toEqual(expected);
  });
  fc.assert(property, { seed: 2, numRuns: 1000 });
});
