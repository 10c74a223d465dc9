import { randomInt } from 'node:crypto';
import type { Bytes } from '../core/bytes.js';
import type { ExpiredValue } from '../core/events.js';

export const ID_LENGTH = 21;

const DELIVERY_HEADER = 15;
const RECORD_HEADER = 9;
const [STRING, HASH] = Buffer.from('sh');

/** An expiry whose deadline has passed, as the ledger stores it. */
export interface StoredDelivery {
  id: string;
  key: Bytes;
  deadline: number;
  attempt: number;
  error: string;
  value: ExpiredValue;
}

const base36 = (value: number, length: number) => value.toString(36).padStart(length, '0');

/** Time, bucket and chance. A script adds three digits to make an id. */
export function createNonce(bucket: number): string {
  return base36(Date.now(), 9).slice(-9) + base36(bucket, 3) + base36(randomInt(36 ** 6), 6);
}

export function bucketOfId(id: string): number | undefined {
  return id.length === ID_LENGTH && /^[\da-z]+$/.test(id)
    ? parseInt(id.slice(9, 12), 36)
    : undefined;
}

/** The counterpart of `encode` in the scripts. */
export function decodeDeliveries(blob: Buffer, keyPrefixLength: number): StoredDelivery[] {
  const deliveries: StoredDelivery[] = [];
  for (let at = 0; at < blob.length;) {
    const keyAt = at + DELIVERY_HEADER;
    const errorAt = keyAt + blob.readUInt32BE(at + 9);
    const recordAt = errorAt + blob.readUInt16BE(at + 13);
    const bodyAt = recordAt + RECORD_HEADER + ID_LENGTH;
    const end = recordAt + blob.readUInt32BE(at);
    deliveries.push({
      id: blob.toString('latin1', recordAt + RECORD_HEADER, bodyAt),
      key: blob.toString('latin1', keyAt + keyPrefixLength, errorAt),
      deadline: blob.readDoubleBE(recordAt),
      attempt: blob.readUInt32BE(at + 4),
      error: recordAt === errorAt ? '' : blob.toString('utf8', errorAt, recordAt),
      value: bodyAt < end ? decodeValue(blob, bodyAt, end) : undefined,
    });
    at = end;
  }
  return deliveries;
}

function decodeValue(blob: Buffer, at: number, end: number): ExpiredValue {
  const text = blob.toString('utf8', at + 1, end);
  if (blob[at] === HASH) return Object.fromEntries(JSON.parse(text) as [string, string][]);
  return blob[at] === STRING ? text : undefined;
}
