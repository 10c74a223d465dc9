// The ledgers of format 2 that record.js had the release write, and what they hold.
import { parseEntry } from '../../support/ledger.js';
import { loadRecording, SITES as COMMON_SITES } from '../recordings.js';

export const SITES = {
  ...COMMON_SITES,
  'standalone-tagged': { isCluster: false, keyPrefix: '{shop}:', prefix: 'keyspace:' },
};

export const HOUR_MS = 3_600_000;
export const ERROR = 'The database is away: ü';

/** The groups, as their last workers had them. */
export const GROUPS = {
  orders: { pattern: 'order:<id>' },
  mails: { pattern: ['mail:<id>', 'order:large', 'order:large-hash'], watch: false },
  warnings: { pattern: 'trial:<id>', beforeMs: 12 * HOUR_MS },
};

const VALUES = {
  'order:dead': 'dead '.repeat(40),
  'order:hash': { item: 'tea/té', note: '"\\\n' },
  'order:large': 'large '.repeat(40),
  'order:large-hash': { first: 'a'.repeat(100), second: 'b'.repeat(100) },
  'order:scheduled': '',
  'trial:retrying': 'trial '.repeat(40),
};

export const valueOf = (key) => VALUES[key] ?? `content of ${key}`;

const entry = (group, key, state, attempts = 0, rest = {}) => ({
  group,
  key,
  state,
  attempts,
  value: valueOf(key),
  ...rest,
});

/** What look-ups show. They leave out `trial:reminded`, whose reminder has fired. */
export const ENTRIES = [
  entry('orders', 'order:scheduled', 'scheduled'),
  entry('orders', 'order:é', 'scheduled'),
  entry('orders', 'order:hash', 'scheduled'),
  entry('orders', 'order:large', 'scheduled'),
  entry('orders', 'order:large-hash', 'scheduled'),
  entry('orders', 'order:evicted', 'scheduled'),
  entry('orders', 'order:missing', 'scheduled'),
  entry('orders', 'order:displaced', 'scheduled'),
  entry('orders', 'order:displaced', 'due', 0, { value: 'the first' }),
  entry('orders', 'order:due', 'due'),
  entry('orders', 'order:overdue', 'due'),
  entry('orders', 'order:lost', 'due'),
  entry('orders', 'order:lost-twice', 'due', 1),
  entry('orders', 'order:running', 'running', 1),
  entry('orders', 'order:retrying', 'retrying', 1, { error: ERROR }),
  entry('orders', 'order:doubted', 'retrying', 1, { error: ERROR }),
  entry('orders', 'order:postponed', 'retrying'),
  entry('orders', 'order:dead', 'dead', 1, { error: ERROR }),
  entry('orders', 'gone:1', 'dead', 0, {
    error: "No instance's pattern matches this key any more",
  }),
  entry('mails', 'mail:1', 'due'),
  entry('mails', 'order:large', 'scheduled'),
  entry('mails', 'order:large-hash', 'scheduled'),
  entry('warnings', 'trial:later', 'scheduled'),
  entry('warnings', 'trial:retrying', 'retrying', 1, { error: ERROR }),
];

/** The states of the records that look-ups do not tell apart: evicted, in doubt, and reminded. */
export const RECORD_STATES = { 'order:evicted': 1, 'order:missing': 3, 'trial:reminded': 4 };

/** Gives the release's `stats` by group, and its `entries` with their ids and deadlines. */
export async function loadLedger(client, site) {
  const file = new URL(`${site}.json`, import.meta.url);
  const { stats, entries, shift } = await loadRecording(client, file, (name, field, content) => {
    const base = /^(.*)\/\w+\/records$/.exec(name)?.[1];
    return base && field !== base ? parseEntry(base, field, content).recordAt : undefined;
  });
  return { stats, entries: entries.map((each) => ({ ...each, deadline: shift(each.deadline) })) };
}
