import fc from 'fast-check';
import { EVENT_TYPES } from '../../lib/core/event-types.js';
import { parseMessage } from '../../lib/notifications/parse.js';

const parse = (channel, payload) =>
  parseMessage(Buffer.from(channel, 'latin1'), Buffer.from(payload, 'latin1'));
const bytes = fc.uint8Array().map((array) => Buffer.from(array).toString('latin1'));

it('reads any database, event and key from both families of channels', () => {
  const types = fc.constantFrom(...EVENT_TYPES, 'json.set');
  const keys = fc.oneof(bytes, fc.constantFrom('', '1', 'a:b:c', '__keyspace@1__:x'));
  const property = fc.property(fc.nat(), types, keys, (db, type, key) => {
    expect(parse(`__keyspace@${db}__:${key}`, type)).toEqual({ kind: 'K', db, type, key });
    expect(parse(`__keyevent@${db}__:${type}`, key)).toEqual({ kind: 'E', db, type, key });
  });
  fc.assert(property, { seed: 5, numRuns: 500 });
});

it.each([
  ['__subkeyevent@3__:hexpired', '4:a|b:|1:x,4:y,\xc3\xa9,0:'],
  ['__subkeyspace@3__:a|b:', 'hexpired|1:x,4:y,\xc3\xa9,0:'],
  ['__subkeyspaceevent@3__:hexpired|a|b:', '1:x,4:y,\xc3\xa9,0:'],
])('reads the fields on %s', (channel, payload) => {
  expect(parse(channel, payload)).toEqual({
    kind: 'fields',
    db: 3,
    type: 'hexpired',
    key: 'a|b:',
    fields: ['x', 'y,é', ''],
  });
});

it.each([
  ['__keyspace@0__:a', ''],
  ['__keyspace@0__:a', 'two words'],
  ['__keyspace@0__:a', '\xff\x00'],
  ['__keyspace@0__:a', 'x'.repeat(65)],
  ['__keyevent@0__:', 'a'],
  ['__keyevent@0__:*', 'a'],
  ['__subkeyevent@0__:hexpired', 'a'],
  ['__subkeyevent@0__:hexpired', '9:a|1:x'],
  ['__subkeyevent@0__:hexpired', '1:a|'],
  ['__subkeyevent@0__:hexpired', '1:a|1:xy'],
  ['__subkeyspace@0__:a', '1:x'],
  ['__subkeyspaceevent@0__:hexpired', '1:x'],
  ['other', '1:x'],
])('refuses %s with %j', (channel, payload) => {
  expect(parse(channel, payload)).toBeUndefined();
});

it('never throws', () => {
  const families = ['keyspace', 'keyevent', 'subkeyevent', 'subkeyspace', 'subkeyspaceevent'];
  const text = fc.oneof(bytes, fc.string({ unit: fc.constantFrom(...'019:|,a'.split('')) }));
  const property = fc.property(fc.constantFrom(...families), text, text, (family, name, body) => {
    expect(() => parse(`__${family}@0__:${name}`, body)).not.toThrow();
  });
  fc.assert(property, { seed: 6, numRuns: 1000 });
});
