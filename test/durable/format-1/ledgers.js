// Ledgers of format 1: those that record.js had the release write, and large ones of the same bytes.
import { readFileSync } from 'node:fs';
import slotOf from 'cluster-key-slot';

export const [PAST, FAR] = [1.7e12, 4e12];

export const SITES = {
  standalone: { isCluster: false, keyPrefix: '', prefix: 'keyspace:' },
  cluster: { isCluster: true, keyPrefix: 'shop:', prefix: 'ledger:' },
  'cluster-one-slot': { isCluster: true, keyPrefix: '{shop}:', prefix: 'keyspace:' },
};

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

const bytes = (text) => Buffer.from(text, 'latin1');
const pairsOf = (list) => list.flatMap((item, at) => (at % 2 ? [] : [[item, list[at + 1]]]));

/** Every key of a server or a Cluster, with one character for each byte. */
export async function readKeys(servers) {
  const keys = [];
  for (const { admin } of servers.nodes ?? [servers]) {
    for (const name of await admin.keysBuffer('*')) {
      const type = await admin.type(name);
      const [command, ...args] = {
        string: ['GET'],
        list: ['LRANGE', 0, -1],
        hash: ['HGETALL'],
        zset: ['ZRANGE', 0, -1, 'WITHSCORES'],
      }[type];
      const reply = await admin.callBuffer(command, name, ...args);
      const items = [reply].flat().map((item) => item.toString('latin1'));
      const content = type === 'hash' || type === 'zset' ? pairsOf(items) : items;
      const expires = (await admin.pttl(name)) > 0;
      keys.push({ name: name.toString('latin1'), type, expires, content });
    }
  }
  return keys.sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Loads a recorded ledger. Times near its recording, such as a lease's end, become as near to now. */
export async function loadLedger(client, site) {
  const ledger = JSON.parse(readFileSync(new URL(`${site}.json`, import.meta.url), 'utf8'));
  const age = Date.now() - ledger.recordedAt;
  const shift = (time) => (Math.abs(time - ledger.recordedAt) < 86_400_000 ? time + age : time);
  const shiftRecord = (record) => (record.writeDoubleBE(shift(record.readDoubleBE())), record);
  for (const { name, type, expires, content } of ledger.keys) {
    const key = bytes(name);
    for (const item of content) {
      if (type === 'string') await client.set(key, bytes(item));
      if (type === 'list') await client.rpush(key, bytes(item));
      const [field, value] = item;
      if (type === 'zset') {
        await client.zadd(key, value === 'inf' ? value : shift(Number(value)), bytes(field));
      } else if (type === 'hash') {
        const isRecord = name.endsWith(':records') && field.endsWith(':overdue');
        await client.hset(key, bytes(field), isRecord ? shiftRecord(bytes(value)) : bytes(value));
      }
    }
    if (expires) await client.pexpireat(key, FAR);
  }
  return ledger;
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
