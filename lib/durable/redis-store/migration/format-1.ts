import { type Bytes, toArgument, toBytes } from '../../../core/bytes.js';
import type { ValueBuffer } from '../../../core/events.js';
import type { Argument } from '../../../redis/command.js';
import type { Keys } from '../keys.js';
import type { Field } from './scripts.js';

// The keys and bytes of format 1, which docs/ledger.md describes.

const PARTS = ['due', 'leases', 'dead', 'fired', 'records'];
const DELIVERY_HEADER = 15;
const BODY_AT = 30;
const [HASH] = Buffer.from('h');

type Stage = 'pending' | 'queued' | 'retrying' | 'running' | 'dead' | 'unmatched';

interface OldRecord {
  id: string;
  deadline: number;
  /** Its three values mean the same in format 2. */
  state: number;
  value: ValueBuffer;
}

interface Delivery {
  key: Bytes;
  record: OldRecord;
  attempts: number;
  losses: number;
  error: string;
}

/** An entry of format 1, in the terms of format 2. */
export interface OldEntry extends Delivery {
  field: Bytes;
  stage: Stage;
  /** When it is due, or its lease ends. */
  time: number;
}

export function oldBase(keys: Keys, bucket: number): Bytes {
  return `${keys.base(bucket)}:`;
}

export function oldSizes(keys: Keys, bucket: number): Argument {
  return toArgument(`${oldBase(keys, bucket)}size`);
}

/** In the order that the scripts expect. */
export function oldGroupKeys(keys: Keys, bucket: number, group: string): Argument[] {
  const base = oldBase(keys, bucket);
  return PARTS.map((part) => toArgument(`${base}${group}:${part}`));
}

export function oldIndex(keys: Keys, group: string): Argument {
  return toArgument(`${keys.namespace.own}{groups}:${group}:index`);
}

/** The entries in one field of `records`. Only a lease has several. */
export function decodeField(base: Bytes, [name, score, content]: Field): OldEntry[] {
  const field = toBytes(name);
  if (!field.startsWith(base)) {
    const record = decodeRecord(content);
    const time = record.deadline;
    return [
      { key: field, record, attempts: 0, losses: 0, error: '', field, stage: 'pending', time },
    ];
  }
  const time = Math.ceil(Number(score.toString()));
  return decodeDeliveries(content).map((delivery) => {
    const stage = stageOf(field.slice(base.length), delivery);
    // Format 1 counted an attempt when it began, and format 2 counts it when it has ended.
    const attempts = delivery.attempts - Number(stage === 'running');
    return { ...delivery, attempts, field, stage, time };
  });
}

function stageOf(name: Bytes, { attempts, losses }: Delivery): Stage {
  if (name.startsWith('lease:')) return 'running';
  if (name.startsWith('dead:')) return name.startsWith('dead:u') ? 'unmatched' : 'dead';
  return attempts > 0 && losses === 0 ? 'retrying' : 'queued';
}

function decodeDeliveries(content: Buffer): Delivery[] {
  const deliveries: Delivery[] = [];
  for (let at = 0; at < content.length;) {
    const keyAt = at + DELIVERY_HEADER;
    const errorAt = keyAt + content.readUInt32BE(at + 9);
    const recordAt = errorAt + content.readUInt16BE(at + 13);
    const end = recordAt + content.readUInt32BE(at);
    deliveries.push({
      key: content.toString('latin1', keyAt, errorAt),
      record: decodeRecord(content.subarray(recordAt, end)),
      attempts: content.readUInt32BE(at + 4),
      losses: content[at + 8],
      error: content.toString('utf8', errorAt, recordAt),
    });
    at = end;
  }
  return deliveries;
}

function decodeRecord(record: Buffer): OldRecord {
  return {
    id: record.toString('latin1', 9, BODY_AT),
    deadline: record.readDoubleBE(0),
    state: record[8],
    value: record.length > BODY_AT ? decodeBody(record.subarray(BODY_AT)) : undefined,
  };
}

function decodeBody(body: Buffer): ValueBuffer {
  if (body[0] !== HASH) return body.subarray(1);
  // Redis's JSON leaves bytes as they are, valid UTF-8 or not. A scan may have given a field twice.
  const fields = new Map(JSON.parse(body.toString('latin1', 1)) as [Bytes, Bytes][]);
  const bytesOf = (text: Bytes) => Buffer.from(text, 'latin1');
  return Array.from(fields, ([field, value]) => [bytesOf(field), bytesOf(value)]);
}
