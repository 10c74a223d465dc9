// Ledgers that a release has written, kept as JSON with one character for each byte.
import { readFileSync, writeFileSync } from 'node:fs';
import { bytes, writeKeys } from '../support/keys.js';

export const [PAST, FAR] = [1.7e12, 4e12];
const DAY_MS = 86_400_000;

export const SITES = {
  standalone: { isCluster: false, keyPrefix: '', prefix: 'keyspace:' },
  cluster: { isCluster: true, keyPrefix: 'shop:', prefix: 'ledger:' },
  'cluster-one-slot': { isCluster: true, keyPrefix: '{shop}:', prefix: 'keyspace:' },
};

export function saveRecording(file, recording) {
  const escape = (char) => `\\u00${char.charCodeAt(0).toString(16)}`;
  const json = JSON.stringify({ recordedAt: Date.now(), ...recording });
  writeFileSync(file, json.replace(/[\x7f-\xff]/g, escape));
}

/**
 * Times within a day of the recording, such as a lease's end, become as near to now.
 * @param {(name: string, field: string, content: string) => number | undefined} deadlineAt Where a
 *   hash's field has a deadline, if it has one.
 */
export async function loadRecording(client, file, deadlineAt) {
  const recording = JSON.parse(readFileSync(file, 'utf8'));
  const age = Date.now() - recording.recordedAt;
  const shift = (time) => (Math.abs(time - recording.recordedAt) < DAY_MS ? time + age : time);
  const shiftItem = ({ name, type }, item) => {
    const [field, value] = item;
    if (type === 'zset' && value !== 'inf') return [field, shift(Number(value))];
    const at = type === 'hash' ? deadlineAt(name, field, value) : undefined;
    if (at === undefined) return item;
    const content = bytes(value);
    content.writeDoubleBE(shift(content.readDoubleBE(at)), at);
    return [field, content.toString('latin1')];
  };
  const keys = recording.keys.map((key) => ({
    ...key,
    content: key.content.map((item) => shiftItem(key, item)),
    // The recordings of format 1 say only whether a key expires.
    expiresAt: key.expires ? FAR : key.expiresAt && shift(key.expiresAt),
  }));
  await writeKeys(client, keys);
  return { ...recording, shift };
}
