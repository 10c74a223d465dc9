// Ledgers of format 1: those that record.js had the release write, and large ones of the same bytes.
import slotOf from 'cluster-key-slot';
import { loadRecording } from '../recordings.js';

export { FAR, PAST, SITES } from '../recordings.js';

export const VALUES = {
  'gone:1': 'unmatched',
  'mail:1': 'of another group',
  'order:dead': 'dead '.repeat(40),
  'order:due': 'due',
  'order:evicted': 'evicted',
  'order:hash': { item: 'tea/té', note: '"\\\n' },
  'order:large': 'large '.repeat(40),
  'order:large-hash': { first: 'a'.repeat(100), second: 'b'.repeat(100) },
  'order:overdue': 'overdue',
  'order:pending': '',
  'order:retrying': 'retrying',
  'order:running': 'running',
  'order:é': 'thé',
};

export function loadLedger(client, site) {
  return loadRecording(client, new URL(`${site}.json`, import.meta.url), (name, field) =>
    name.endsWith(':records') && field.endsWith(':overdue') ? 0 : undefined,
  );
}

let tags;

function baseOf(slot) {
  if (!tags) {
    tags = new Map();
    for (let n = 0; tags.size < 16_384; n++) {
      if (!tags.has(slotOf(n.toString(36)))) tags.set(slotOf(n.toString(36)), n.toString(36));
    }
  }
  return `keyspace:{${tags.get(slot)}}:`;
}

/**
 * Writes pending entries of the group `orders`, and their keys, as `set()` of that release did.
 * `entryAt(index)` gives `{ key, value, deadline }`; a value is a string or a hash's fields.
 */
export async function writePending(client, count, entryAt, { watch = true } = {}) {
  const definition = JSON.stringify({ patterns: ['order:<id>'], value: true, watch });
  const group = JSON.stringify({ [definition]: { retired: false, workers: {} } });
  const registry = { format: 1, epoch: 'first', revision: 'first', 'group:orders': group };
  await client.hset('keyspace:{groups}', registry);
  const write = (index) => {
    const { key, value, deadline } = entryAt(index);
    const bucket = client.isCluster ? slotOf(key) : 0;
    const base = client.isCluster ? baseOf(bucket) : 'keyspace:{all}:';
    const isHash = typeof value !== 'string';
    const body = isHash ? `h${JSON.stringify(Object.entries(value))}` : `s${value}`;
    const record = Buffer.from('\0'.repeat(9) + idAt(index, bucket) + body);
    record.writeDoubleBE(deadline);
    return [
      isHash ? client.hset(key, value) : client.set(key, value),
      client.pexpireat(key, deadline),
      client.hset(`${base}orders:records`, key, record),
      client.zadd(`${base}orders:due`, deadline, key),
      client.hincrby(`${base}size`, '*', 2 * key.length + record.length + 160),
    ];
  };
  for (let first = 0; first < count; first += 1000) {
    const length = Math.min(1000, count - first);
    await Promise.all(Array.from({ length }, (_, at) => write(first + at)).flat());
  }
}

export function idAt(index, bucket = 0) {
  const base36 = (number, length) => number.toString(36).padStart(length, '0');
  return `0lq2x7k00${base36(bucket, 3)}${base36(index, 6)}001`;
}
