import { createHash, randomInt } from 'node:crypto';
import { type Bytes, toBuffer } from '../../core/bytes.js';
import type { ValueBuffer } from '../../core/events.js';
import type { Work } from '../store.js';
import type { Keys } from './keys.js';

// The counterpart of lua/parts/record.lua and entries.lua. docs/internals/ledger.md has the bytes.

/** What became of an entry's key. */
const FATES = ['alive', 'evicted', 'expired', 'doubt'] as const;
const REMINDED = 4;

/** The scores in `aside` of dead letters, and of those among them that no pattern matched. */
export const DEAD = { min: -2e13, max: -1 };
export const UNMATCHED = { min: -1e13, max: -1 };

/** Where the parts of a record begin. */
export const [STATE_AT, ID_AT, LENGTH_AT, BODY_AT] = [8, 9, 30, 31];
/** Where the parts of a history begin, up to the key. */
const [TOKEN_AT, LOSSES_AT, KEY_LENGTH_AT, KEY_AT] = [4, 8, 9, 13];

const MAX_INLINE = 128;
const DIGEST_LENGTH = 20;
const [STRING, LARGE_STRING] = Buffer.from('sS');

/** An entry as Redis has it. */
export interface StoredWork extends Work {
  bucket: number;
  member: Bytes;
  /** How often it has left `leases`. An outcome counts only with the token of its claim. */
  fencingToken: number;
  fate: (typeof FATES)[number];
  /** Whether this is only the note that the key's reminder has fired. */
  isReminded: boolean;
  /** Whether a write has taken its key's name before any worker had it. */
  isDisplaced: boolean;
  /** Whether its outcome, which records its fate, is on its way to Redis. */
  isSettled: boolean;
}

/** `copy` is the value, if the record only refers to it. */
export function decodeEntry(
  keys: Keys,
  bucket: number,
  member: Bytes,
  content: Buffer,
  copy?: Buffer | null,
): StoredWork {
  const isKeyedById = keys.isKeyedById(member);
  const keyEnd = isKeyedById ? KEY_AT + content.readUInt32BE(KEY_LENGTH_AT) : 0;
  const at = isKeyedById ? keyEnd + 2 + content.readUInt16BE(keyEnd) : 0;
  const traceAt = at + BODY_AT + content[at + LENGTH_AT];
  const kind = content[at + BODY_AT];
  const isInline = kind >= 'a'.charCodeAt(0);
  const bytes = isInline ? content.subarray(at + BODY_AT + 1, traceAt) : copy;
  return {
    id: content.toString('latin1', at + ID_AT, at + LENGTH_AT),
    key: keys.toApp(isKeyedById ? content.toString('latin1', KEY_AT, keyEnd) : member),
    deadline: content.readDoubleBE(at),
    attempts: isKeyedById ? content.readUInt32BE(0) : 0,
    error: isKeyedById ? content.toString('utf8', keyEnd + 2, at) : '',
    value: content[at + LENGTH_AT] > 0 && bytes ? decodeValue(kind, bytes) : undefined,
    trace: traceAt < content.length ? content.toString('latin1', traceAt) : '',
    inDoubt: fateOf(content, at) === 'doubt',
    losses: isKeyedById ? content[LOSSES_AT] : 0,
    bucket,
    member,
    fencingToken: isKeyedById ? content.readUInt32BE(TOKEN_AT) : 0,
    fate: fateOf(content, at),
    isReminded: !isKeyedById && content[STATE_AT] >= REMINDED,
    isDisplaced: isKeyedById && content.readUInt32BE(TOKEN_AT) === 0,
    isSettled: false,
  };
}

/** The content of an entry that is keyed by id. */
export function withHistory(
  record: Buffer,
  history: Pick<Work, 'key' | 'attempts' | 'losses' | 'error'>,
): Buffer {
  const [key, error] = [toBuffer(history.key), Buffer.from(history.error)];
  const [start, errorLength] = [Buffer.alloc(KEY_AT), Buffer.alloc(2)];
  start.writeUInt32BE(history.attempts, 0);
  start.writeUInt8(history.losses, LOSSES_AT);
  start.writeUInt32BE(key.length, KEY_LENGTH_AT);
  errorLength.writeUInt16BE(error.length);
  return Buffer.concat([start, key, errorLength, error, record]);
}

function fateOf(content: Buffer, recordAt: number): StoredWork['fate'] {
  return FATES[content[recordAt + STATE_AT] % REMINDED];
}

/** `kind` is the first byte of a body. */
export function decodeValue(kind: number, bytes: Buffer): ValueBuffer {
  if (kind === STRING || kind === LARGE_STRING) return bytes;
  let at = 0;
  const next = () => bytes.subarray(at + 4, (at += 4 + bytes.readUInt32BE(at)));
  const fields: [Buffer, Buffer][] = [];
  while (at < bytes.length) fields.push([next(), next()]);
  return fields;
}

/** A value as a script takes it: a head that says how it is stored, and its bytes. */
export type SentValue = [head: string, bytes: string | Buffer];

export function encodeValue(value: string | ValueBuffer): SentValue {
  if (value === undefined) return ['-', ''];
  const isHash = Array.isArray(value);
  const bytes = isHash ? encodeHash(value.flat()) : value;
  const length = Buffer.byteLength(bytes);
  if (length <= MAX_INLINE) return [isHash ? 'h' : 's', bytes];
  return [(isHash ? 'H' : 'S') + digestOf(bytes).slice(0, DIGEST_LENGTH) + length, bytes];
}

function encodeHash(parts: Buffer[]): Buffer {
  const bytes = Buffer.allocUnsafe(parts.reduce((sum, { length }) => sum + 4 + length, 0));
  let at = 0;
  for (const part of parts) {
    at = bytes.writeUInt32BE(part.length, at);
    at += part.copy(bytes, at);
  }
  return bytes;
}

function digestOf(bytes: string | Buffer): string {
  return createHash('sha1').update(bytes).digest('hex');
}

/** The score in `aside` under which the ids of a key's entries are found. */
export function scoreOfKey(serverKey: Bytes): number {
  return -3e13 - parseInt(digestOf(toBuffer(serverKey)).slice(0, 12), 16);
}

const base36 = (value: number, length: number) => value.toString(36).padStart(length, '0');
const SERIALS = 36 ** 6;
let serial = randomInt(SERIALS);
let clock = { time: 0, text: '' };

/** Time, bucket, and a count from a random start. A script adds three digits to make an id. */
export function createNonce(bucket: number): string {
  const time = Date.now();
  if (time !== clock.time) clock = { time, text: base36(time, 9).slice(-9) };
  serial = (serial + 1) % SERIALS;
  return clock.text + base36(bucket, 3) + base36(serial, 6);
}

export function bucketOfId(id: string): number {
  return parseInt(id.slice(9, 12), 36);
}
