import { type Bytes, toArgument, toBytes } from '../../../core/bytes.js';
import type { ValueBuffer } from '../../../core/events.js';
import type { Argument } from '../../../redis/command.js';
import { runScript } from '../bucket-scripts.js';
import type { Keys } from '../keys.js';
import type { Ledger } from '../ledger.js';
import {
  DEAD,
  encodeValue,
  ID_AT,
  LENGTH_AT,
  STATE_AT,
  UNMATCHED,
  withHistory,
} from '../records.js';
import { type OldField, TAKE } from '../scripts.js';
import { type Arrival, putEntries } from './moves.js';

// The keys and bytes of format 1, which docs/internals/ledger.md describes.

const OLD_PARTS = ['due', 'leases', 'dead', 'fired', 'records'];
const DELIVERY_HEADER = 15;
/** Up to here a record is as in format 2. */
const BODY_AT = LENGTH_AT;
const EXPIRED = 2;
const [HASH] = Buffer.from('h');

interface OldDelivery {
  key: Bytes;
  record: Buffer;
  attempts: number;
  losses: number;
  error: string;
}

export function oldSizes(keys: Keys, bucket: number): Argument {
  return toArgument(`${keys.base(bucket)}:size`);
}

export function oldIndex(keys: Keys, group: string): Argument {
  return toArgument(`${keys.namespace.own}{groups}:${group}:index`);
}

/**
 * Moves a group's entries in a bucket to format 2, a batch at each step: those of some of the app's
 * keys, or all. They are converted here and not in a script, where one large hash would block Redis.
 */
export async function* moveFromFormat1(
  ledger: Ledger,
  group: string,
  bucket: number,
  names: Bytes[] = [],
) {
  const { keys, buckets } = ledger;
  const base = keys.base(bucket);
  const oldKeys = OLD_PARTS.map((part) => toArgument(`${base}:${group}:${part}`));
  const args = [toArgument(`${base}:`), ...names.map((name) => keys.user(name))];
  const call = {
    bucket,
    groups: [group],
    keys: [oldSizes(keys, bucket), ...oldKeys],
    args,
    send: buckets.write,
  };
  for (;;) {
    const [hasMore, fields] = await runScript(ledger, TAKE, call);
    const arrivals = fields.flatMap((field) => convertField(base, field));
    if (arrivals.length > 0) await putEntries(ledger, group, bucket, arrivals, oldKeys);
    if (!hasMore) return;
    yield;
  }
}

/** The entries in one field of `records`. Only a lease has several. */
function convertField(base: Bytes, [name, score, content]: OldField): Arrival[] {
  const field = toBytes(name);
  if (!field.startsWith(`${base}:`)) {
    const scores: Arrival['scores'] = [content.readDoubleBE(0)];
    return [{ member: field, ...convertRecord(content), scores, origin: [name, 0, name] }];
  }
  const time = Math.ceil(Number(score.toString()));
  const [, kind, token] = /^(lease:|dead:|)(.*)$/s.exec(field.slice(base.length + 1))!;
  const origin: Arrival['origin'] = [
    name,
    ['', 'lease:', 'dead:'].indexOf(kind),
    kind ? toArgument(token) : name,
  ];
  return decodeDeliveries(content).map(({ record, ...history }) => {
    const converted = convertRecord(record);
    converted.content[STATE_AT] = EXPIRED;
    const isRetry = history.attempts > 0 && history.losses === 0;
    let scores: Arrival['scores'] = [time, undefined, isRetry ? time : undefined];
    if (kind === 'lease:') {
      scores = [undefined, time];
      // Format 1 counted an attempt when it began, and format 2 counts it when it has ended.
      history.attempts--;
    } else if (kind === 'dead:') {
      const { min } = token.startsWith('u') ? UNMATCHED : DEAD;
      scores = [undefined, undefined, min + Math.min(record.readDoubleBE(0), -UNMATCHED.min - 1)];
      history.losses = 0;
    }
    const member = base + record.toString('latin1', ID_AT, BODY_AT);
    return {
      member,
      content: withHistory(converted.content, history),
      copy: converted.copy,
      scores,
      origin,
    };
  });
}

function convertRecord(record: Buffer): Pick<Arrival, 'content' | 'copy'> {
  const value = record.length > BODY_AT ? decodeBody(record.subarray(BODY_AT)) : undefined;
  const [head, bytes] = encodeValue(value);
  const isInline = head.length === 1;
  const parts = value === undefined ? [] : isInline ? [head, bytes] : [head];
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const content = Buffer.concat([record.subarray(0, BODY_AT), Buffer.of(body.length), body]);
  return { content, copy: isInline ? null : bytes };
}

function decodeDeliveries(content: Buffer): OldDelivery[] {
  const deliveries: OldDelivery[] = [];
  for (let at = 0; at < content.length;) {
    const keyAt = at + DELIVERY_HEADER;
    const errorAt = keyAt + content.readUInt32BE(at + 9);
    const recordAt = errorAt + content.readUInt16BE(at + 13);
    const end = recordAt + content.readUInt32BE(at);
    deliveries.push({
      key: content.toString('latin1', keyAt, errorAt),
      record: content.subarray(recordAt, end),
      attempts: content.readUInt32BE(at + 4),
      losses: content[at + 8],
      error: content.toString('utf8', errorAt, recordAt),
    });
    at = end;
  }
  return deliveries;
}

function decodeBody(body: Buffer): ValueBuffer {
  if (body[0] !== HASH) return body.subarray(1);
  // Redis's JSON leaves bytes as they are, valid UTF-8 or not. A scan may have given a field twice.
  const fields = new Map(JSON.parse(body.toString('latin1', 1)) as [Bytes, Bytes][]);
  const bytesOf = (text: Bytes) => Buffer.from(text, 'latin1');
  return Array.from(fields, ([field, value]) => [bytesOf(field), bytesOf(value)]);
}
