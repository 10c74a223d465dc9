// Reads a ledger as docs/internals/ledger.md describes it, with none of the module's code.
import { bytes, readKeys } from './keys.js';

const PARTS = ['records', 'due', 'leases', 'aside', 'fired', 'index'];
const HISTORY_COUNTS_BYTES = 9;

/**
 * One group's part of a bucket. The sorted sets map their members to scores.
 * @typedef {object} Share
 * @property {string} group
 * @property {boolean} isReminders
 * @property {number} size As stored.
 * @property {ReturnType<typeof parseEntry>[]} entries
 * @property {Map<string, number>} due
 * @property {Map<string, number>} leases
 * @property {Map<string, number>} aside
 * @property {Map<string, number>} fired
 * @property {Map<string, number>} index
 */

/**
 * @param {string} own The connection's `keyPrefix`, followed by the module's `prefix`.
 * @returns {Promise<{ base: string, values: Map<string, string>, shares: Share[] }[]>} The buckets.
 */
export async function readLedger(servers, own = 'keyspace:') {
  const keys = await readKeys(servers, `${own}{*`);
  const contents = new Map(keys.map(({ name, content }) => [name, content]));
  const registry = new Map(contents.get(`${own}{groups}`));
  const groupsByBase = new Map();
  for (const name of contents.keys()) {
    const [, tag, group] = /^(\{\w+\})(?:\/(.+)\/\w+)?$/.exec(name.slice(own.length)) ?? [];
    if (!tag || tag === '{groups}') continue;
    const groups = groupsByBase.get(own + tag) ?? new Set();
    groupsByBase.set(own + tag, group ? groups.add(group) : groups);
  }

  const shareOf = (base, group) => {
    const [records, ...sets] = PARTS.map((part) => contents.get(`${base}/${group}/${part}`) ?? []);
    const [due, leases, aside, fired, index] = sets.map(
      (pairs) => new Map(pairs.map(([member, score]) => [member, Number(score)])),
    );
    const entries = records
      .filter(([member]) => member !== base)
      .map(([member, content]) => parseEntry(base, member, content));
    const size = Number(new Map(records).get(base) ?? 0);
    const isReminders = !!registry.get(`group:${group}`)?.includes('beforeMs');
    return { group, isReminders, size, entries, due, leases, aside, fired, index };
  };
  return Array.from(groupsByBase, ([base, groups]) => ({
    base,
    values: new Map(contents.get(base)),
    shares: Array.from(groups, (group) => shareOf(base, group)),
  }));
}

/** A field of `records`. `recordAt` is where the record begins, behind any history. */
export function parseEntry(base, member, content) {
  const buffer = bytes(content);
  const isKeyedById = member.startsWith(base);
  let [key, recordAt] = [member, 0];
  if (isKeyedById) {
    const keyAt = HISTORY_COUNTS_BYTES + 4;
    const keyEnd = keyAt + buffer.readUInt32BE(HISTORY_COUNTS_BYTES);
    [key, recordAt] = [content.slice(keyAt, keyEnd), keyEnd + 2 + buffer.readUInt16BE(keyEnd)];
  }
  const record = content.slice(recordAt);
  const body = record.slice(31, 31 + record.charCodeAt(30));
  const copy = /^[SH]/.test(body) ? body.slice(1, 21) + key : undefined;
  const copyWeight = copy ? 2 * copy.length + Number(body.slice(21)) + 160 : 0;
  return {
    member,
    key,
    isKeyedById,
    recordAt,
    deadline: buffer.readDoubleBE(recordAt),
    state: record.charCodeAt(8),
    id: record.slice(9, 30),
    copy,
    weight: 2 * member.length + content.length + 160 + copyWeight,
  };
}
