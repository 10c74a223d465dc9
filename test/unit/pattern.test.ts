import fc from 'fast-check';
import { toBytes } from '../../lib/core/bytes.js';
import { matchAny, Pattern } from '../../lib/core/pattern.js';

const match = (source, key) => new Pattern(source).match(toBytes(key));
const stringOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), maxLength });

describe('globs', () => {
  it.each([
    ['*', ['', 'a', 'a:b', '\n'], []],
    ['order:*', ['order:', 'order:1:items'], ['order', 'Order:1', 'my-order:1']],
    ['exact', ['exact'], ['exact1', 'exac']],
    ['*:done', [':done', 'a:done:done'], ['a:done:']],
    ['h?llo', ['hello', 'h:llo'], ['hllo', 'heello', 'héllo']],
    ['h??llo', ['héllo'], ['hello']],
    ['h[ae]llo', ['hallo', 'hello'], ['hillo', 'hllo']],
    ['h[^e]llo', ['hallo'], ['hello', 'hllo']],
    ['[a-c]', ['a', 'b', 'c'], ['d', '-']],
    ['[c-a]', ['b'], ['d']],
    ['[\\]<]', [']', '<'], ['\\']],
    ['a[bc', ['ab', 'ac'], ['a[bc']],
    ['a\\*', ['a*'], ['ab']],
    ['a\\', ['a\\'], ['a']],
    ['a.b+(c)|^$', ['a.b+(c)|^$'], ['axb+(c)|^$']],
    ['{a,b}:*', ['{a,b}:1'], ['a:1']],
    ['\\<id>', ['<id>'], ['1']],
  ])('%s', (source, matching, others) => {
    expect([...matching, ...others].filter((key) => match(source, key))).toEqual(matching);
  });

  it.each([
    ['order:<id>', 'order:'],
    ['a\\*b*', 'a*b'],
    ['?a', ''],
    ['é*', '\xc3\xa9'],
  ])('%s has the literal prefix %j', (source, prefix) => {
    expect(new Pattern(source).prefix).toBe(prefix);
  });
});

describe('<name> parts', () => {
  it.each([
    ['order:<id>', 'order:42', { id: '42' }],
    ['order:<id>', 'order:', undefined],
    ['order:<id>', 'order:42:items', undefined],
    ['order:<id>', 'order:żółć', { id: 'żółć' }],
    ['<tenant>:cart:<user_1>', 'a.b:cart:*', { tenant: 'a.b', user_1: '*' }],
    ['order:{<id>}', 'order:{7}', { id: '7' }],
    ['file:<name>.json', 'file:a.json.json', { name: 'a.json' }],
    ['order:<id>*', 'order:42:items', { id: '42' }],
    ['order:<id>*', 'order:42', { id: '42' }],
    ['*:<last>', 'a:b:cd', { last: 'cd' }],
    ['<constructor>', 'a', { constructor: 'a' }],
  ])('%s on %s', (source, key, params) => {
    expect(match(source, key)).toEqual(params);
  });

  it('gives each match parameters of its own', () => {
    const pattern = new Pattern('<a>:<b>');
    const results = ['1:2', '3', '4:5'].map((key) => pattern.match(key));
    expect(results).toEqual([{ a: '1', b: '2' }, undefined, { a: '4', b: '5' }]);
  });

  it('takes the parameters of the first pattern that matches', () => {
    const patterns = ['b:<x>', 'a:<y>', '<z>:1'].map((source) => new Pattern(source));
    expect(matchAny(patterns, 'a:1')).toEqual({ y: '1' });
    expect(matchAny(patterns, 'c:2')).toBeUndefined();
  });

  it('agrees with a regular expression, and takes parts that fit back into the key', () => {
    const asRegex = (shape, part) =>
      new RegExp(`^${shape.replaceAll('?', '.').replaceAll('*', '.*').replaceAll('#', part)}$`);
    const property = fc.property(stringOf('a:*?#', 6), stringOf('ab:', 8), (shape, key) => {
      let parts = 0;
      const params = match(
        shape.replaceAll('#', () => `<p${parts++}>`),
        key,
      );
      expect(params !== undefined).toBe(asRegex(shape, '[^:]+').test(key));
      if (!params) return;
      expect(Object.values(params).join('')).not.toContain(':');
      let next = 0;
      expect(key).toMatch(asRegex(shape, () => params[`p${next++}`]));
    });
    fc.assert(property, { seed: 1, numRuns: 5000 });
  });
});

describe('syntax errors', () => {
  it.each(['a<', 'a<>', 'a<id', 'a<1st>', 'a<my-id>', '<__proto__>'])('%s', (source) => {
    expect(() => new Pattern(source)).toThrow('write \\< for the character itself');
  });

  it('refuses a name used twice', () => {
    expect(() => new Pattern('<id>:<id>')).toThrow('has <id> twice; rename one');
  });

  it('refuses more than 1,024 bytes', () => {
    expect(match('?'.repeat(1024), 'a'.repeat(1024))).toEqual({});
    expect(() => new Pattern('é'.repeat(513))).toThrow('has 1026 bytes; shorten it to 1024');
  });
});

describe('patterns that stall a backtracking matcher', () => {
  const numbered = (count, part) => Array.from({ length: count }, (_, n) => part(n)).join('');

  /** A key that ends the match once it has been looked at more often than `limit`. */
  function metered(key, limit) {
    const look =
      (method) =>
      (...args) => {
        if (limit-- === 0) throw new Error('Too many steps');
        return key[method](...args);
      };
    const methods = ['startsWith', 'charCodeAt', 'slice'].map((name) => [name, look(name)]);
    return { length: key.length, ...Object.fromEntries(methods) };
  }

  it.each([
    ['stars', `${'*a'.repeat(30)}b`],
    ['stars and classes', `${'*[a-z]?'.repeat(20)}b`],
    ['names', `${numbered(30, (n) => `<p${n}>`)}b`],
    ['names and stars', `${numbered(20, (n) => `<p${n}>*a`)}b`],
  ])('%s take at most key length × pattern length steps', (_, source) => {
    const key = 'a'.repeat(2000);
    const limit = key.length * source.length;
    expect(new Pattern(source).match(metered(key, limit))).toBeUndefined();
    expect(new Pattern(source).match(metered(`${key}b`, limit))).toBeDefined();
  });

  it('needs no deep stack for the longest pattern or a long key', () => {
    expect(match('*a'.repeat(512), 'a'.repeat(512))).toEqual({});
    expect(match('*<id>:x', `${'a'.repeat(200_000)}:y`)).toBeUndefined();
  });
});
