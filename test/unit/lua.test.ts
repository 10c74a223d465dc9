import luaparse from 'luaparse';
import { luaSources } from '../../scripts/lua.js';

// prettier-ignore
const GIVEN_BY_REDIS = new Set(['ARGV', 'KEYS', 'cjson', 'ipairs', 'math', 'next', 'pairs', 'pcall',
  'redis', 'select', 'string', 'struct', 'table', 'tonumber', 'type', 'unpack']);

function strayGlobals(source) {
  const { globals } = luaparse.parse(source, { luaVersion: '5.1', scope: true });
  return globals.map(({ name }) => name).filter((name) => !GIVEN_BY_REDIS.has(name));
}

test.each(luaSources())(
  '%s.lua parses, and uses only the globals that Redis gives',
  (_, source) => {
    expect(strayGlobals(source)).toEqual([]);
  },
);

test('a misspelt name counts as a stray global', () => {
  expect(strayGlobals('local deadline = 1 return dealine')).toEqual(['dealine']);
});
