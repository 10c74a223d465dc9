import { type Bytes, toText } from '../core/bytes.js';
import { EVENT_TYPES, isWellFormed } from '../core/event-types.js';
import type { Message } from '../core/message.js';
import type { ChannelKind } from './flags.js';

/** An event as a channel carries it, with its key as the server names it. */
export interface Notification extends Message {
  kind: ChannelKind | 'fields';
}

/** Where the digits begin in `__keyspace@0__:` and `__keyevent@0__:`. */
const DB_AT = 11;

const TYPES_BY_LENGTH: (string[] | undefined)[] = [];
for (const type of EVENT_TYPES) (TYPES_BY_LENGTH[type.length] ??= []).push(type);

/** Reads a message of a subscribed notification channel; `undefined` if it is malformed. */
export function parseMessage(channel: Buffer, payload: Buffer): Notification | undefined {
  if (channel[DB_AT - 1] !== 0x40) {
    return parseFields(channel.toString('latin1'), payload.toString('latin1'));
  }
  let db = 0;
  let at = DB_AT;
  while (channel[at] <= 0x39) db = db * 10 + channel[at++] - 0x30;
  at += '__:'.length;
  const isByKey = channel[5] === 0x73;
  const type = isByKey ? readType(payload, 0) : readType(channel, at);
  if (type === undefined) return undefined;
  const key = isByKey ? channel.toString('latin1', at) : payload.toString('latin1');
  return {
    kind: isByKey ? 'K' : 'E',
    db,
    type,
    key,
    fields: undefined,
    mark: undefined,
    verdict: undefined,
  };
}

/** Comparing a few bytes costs less than making a string, and then hashing it in every look-up. */
function readType(source: Buffer, start: number): string | undefined {
  for (const type of TYPES_BY_LENGTH[source.length - start] ?? []) {
    let at = 0;
    while (at < type.length && source[start + at] === type.charCodeAt(at)) at++;
    if (at === type.length) return type;
  }
  const type = source.toString('latin1', start);
  return isWellFormed(type) ? type : undefined;
}

function parseFields(channel: Bytes, payload: Bytes): Notification | undefined {
  const [, family, db, name] = /^__subkey(\w+)@(\d+)__:(.*)$/s.exec(channel) ?? [];
  let type: string | undefined = name;
  let key: Bytes | undefined = name;
  if (family === 'event') [key, payload] = readSized(payload, '|') ?? [undefined, ''];
  else if (family === 'space') [type, payload] = splitAtBar(payload);
  else [type, key] = splitAtBar(name ?? '');

  const fields: string[] = [];
  for (let rest = `${payload},`; rest;) {
    const field = readSized(rest, ',');
    if (!field) return undefined;
    fields.push(toText(field[0]));
    rest = field[1];
  }
  if (key === undefined || !isWellFormed(type)) return undefined;
  return { kind: 'fields', db: Number(db), type, key, fields };
}

function splitAtBar(text: Bytes): [Bytes, Bytes] {
  const at = text.indexOf('|');
  return at < 0 ? ['', ''] : [text.slice(0, at), text.slice(at + 1)];
}

/** Splits `<length>:<bytes><separator><rest>`. */
function readSized(text: Bytes, separator: string): [Bytes, Bytes] | undefined {
  const start = /^\d+:/.exec(text)?.[0].length;
  if (!start) return undefined;
  const end = start + Number(text.slice(0, start - 1));
  return text[end] === separator ? [text.slice(start, end), text.slice(end + 1)] : undefined;
}
