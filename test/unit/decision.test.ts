import { readFileSync } from 'node:fs';
import { evictionProblem, mayHaveEvicted } from '../../lib/durable/redis-store/servers.js';
import { DECISIONS } from '../../lib/durable/watch/decision.js';

it("decides on another client's key as the table in the docs does", () => {
  const page = readFileSync(new URL('../../docs/internals/ledger.md', import.meta.url), 'utf8');
  const [head, , ...rows] = /^\| The key is .*\n(\|.*\n)+/m
    .exec(page)[0]
    .trim()
    .split('\n')
    .map((line) =>
      line
        .replaceAll('`', '')
        .split(/ *\| */)
        .slice(1, -1),
    );

  const documented = rows.map(([situation, ...cells]) => [
    situation,
    Object.fromEntries(cells.map((cell, at) => [head[at + 1], cell])),
  ]);

  expect(Object.fromEntries(documented)).toEqual(DECISIONS);
});

const LRU = {
  maxmemory: 1,
  policy: 'volatile-lru',
  runId: 'a',
  evictedKeys: 5,
  counts: { get: 9, set: 1 },
  statsMark: '',
};
const UNLIMITED = { ...LRU, maxmemory: 0, evictedKeys: 0 };

it.each([
  ['the same count', LRU, LRU, false],
  ['a higher count', LRU, { ...LRU, evictedKeys: 6 }, true],
  ['a restart', LRU, { ...LRU, runId: 'b' }, true],
  ['a reset that is on record', LRU, { ...LRU, statsMark: 'reset' }, true],
  ['a reset that only the commands show', LRU, { ...LRU, counts: { get: 20 } }, true],
  ['no checkpoint', undefined, LRU, true],
  ['no INFO', { statsMark: '' }, { statsMark: '' }, true],
  ['no limit and no checkpoint', undefined, UNLIMITED, false],
  ['no limit, through a restart', UNLIMITED, { ...UNLIMITED, runId: 'b' }, false],
  ['a limit that came and went', UNLIMITED, { ...UNLIMITED, evictedKeys: 1 }, true],
  ['a limit before a restart', LRU, { ...UNLIMITED, runId: 'b' }, true],
])('knows whether a key may have been evicted: %s', (_, then, now, expected) => {
  expect(mayHaveEvicted(then, now)).toBe(expected);
});

it.each([
  ['noeviction', 1, false],
  ['volatile-ttl', 1, false],
  ['volatile-lrm', undefined, false],
  [undefined, 1, false],
  ['allkeys-lru', 0, false],
  ['allkeys-lru', undefined, true],
  ['allkeys-lrm', 1, true],
  ['optimistic-volatile', 1, true],
  ['optimistic-volatile', 0, true],
  ['eviction', undefined, true],
])('with the policy %s and maxmemory %s, a refusal is %s', (policy, maxmemory, isRefused) => {
  const problem = evictionProblem({ policy, maxmemory, statsMark: '' });

  expect(problem?.code).toBe(isRefused ? 'MISCONFIGURED' : undefined);
});
