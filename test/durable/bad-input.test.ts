import { RedisServer } from '../support/index.js';
import { LATER, place, snapshot, startUnattended } from './shop.js';

const MIB = 1024 * 1024;

let server, keys, before;
beforeAll(async () => {
  server = await RedisServer.start();
  const producer = await startUnattended(server, { pattern: ['order:<id>', 'keys*'] });
  keys = producer.keys;
  await place(producer, ['order:1'], LATER);
  before = await snapshot(server);
});

async function expectRefusal(call, code, cause) {
  await expect(call).rejects.toMatchObject({ code, message: expect.stringMatching(cause) });
  expect(await snapshot(server)).toEqual(before);
}

it.each([
  ['a negative TTL', { ttlMs: -1 }, /ttlMs must be .* received -1/],
  ['NaN', { ttlMs: NaN }, /ttlMs must be .* received NaN/],
  ['an endless TTL', { ttlMs: Infinity }, /received Infinity/],
  ['a TTL as text', { ttlMs: '1000' }, /received "1000"/],
  ['no TTL', {}, /pass either/],
  ['no deadline', undefined, /pass either/],
  ['null', null, /pass either/],
  ['a bare number', 1000, /pass either/],
  ['both kinds of deadline', { ttlMs: 1, at: new Date(0) }, /pass either/],
  ['an invalid Date', { at: new Date('soon') }, /valid Date; received Invalid Date/],
  ['a timestamp for a Date', { at: 1e12 }, /valid Date/],
])('refuses %s, and writes nothing', async (_, deadline, cause) => {
  await expectRefusal(keys.set('order:1', 'new', deadline), 'INVALID_INPUT', cause);
  await expectRefusal(keys.expire('order:1', deadline), 'INVALID_INPUT', cause);
});

it.each([
  ['above 1 MiB', 'x'.repeat(MIB + 1), /1048577 bytes, above the limit of 1 MiB/],
  ['above 1 MiB in UTF-8', '€'.repeat(MIB / 2), /1572864 bytes/],
  ['that is an object', { total: 3 }, /must be a string/],
  ['that is missing', undefined, /must be a string/],
])('refuses a value %s, and writes nothing', async (_, value, cause) => {
  await expectRefusal(keys.set('order:1', value, LATER), 'INVALID_INPUT', cause);
});

it.each([
  ['that no group matches', 'invoice:1', 'NO_GROUP', /"invoice:1".*"order:<id>"/],
  ["of the module's own", 'keyspace:{groups}', 'NO_GROUP', /No durable group matches/],
  ['that is a number', 1, 'INVALID_INPUT', /string or a Buffer/],
  ['above 64 KiB', `order:${'x'.repeat(65_536)}`, 'INVALID_INPUT', /within 64 KiB/],
])('refuses a key %s, and writes nothing', async (_, key, code, cause) => {
  await expectRefusal(keys.set(key, '', LATER), code, cause);
  await expectRefusal(keys.expire(key, LATER), code, cause);
  await expectRefusal(keys.cancel(key), code, cause);
});

it.each([
  ['an undefined value', { ifValue: undefined }, /ifValue must be a string.* received undefined/],
  ['a value of null', { ifValue: null }, /ifValue must be a string/],
  ['a number for a value', { ifValue: 7 }, /ifValue must be a string.* received number/],
  ['a value above 1 MiB', { ifValue: 'x'.repeat(MIB + 1) }, /ifValue has 1048577 bytes/],
  ['a misspelt name', { ifvalue: 'ann' }, /must be { ifValue }.*ifvalue/],
  ['a further member', { ifValue: 'ann', force: true }, /must be { ifValue }.*force/],
  ['a bare string', 'ann', /must be { ifValue }/],
  ['a bare Buffer', Buffer.alloc(0), /must be { ifValue }/],
  ['a promise', Promise.resolve({ ifValue: 'ann' }), /must be { ifValue }/],
  ['null', null, /must be { ifValue }/],
])('refuses %s in a condition, and writes nothing', async (_, condition, cause) => {
  await expectRefusal(keys.cancel('order:1', condition), 'INVALID_INPUT', cause);
  await expectRefusal(keys.expire('order:1', LATER, condition), 'INVALID_INPUT', cause);
  await expectRefusal(keys.extend('order:1', 1000, condition), 'INVALID_INPUT', cause);
});

it('refuses ifValue inside a deadline, and writes nothing', async () => {
  const deadline = { ...LATER, ifValue: 'ann' };

  await expectRefusal(keys.expire('order:1', deadline), 'INVALID_INPUT', /ifValue/);
  await expectRefusal(keys.set('order:1', 'new', deadline), 'INVALID_INPUT', /ifValue/);
});

it('keeps the value out of the message', async () => {
  const error = await keys.set('order:1', 'card 4111', { ttlMs: -1 }).catch((cause) => cause);

  expect(error.message).toContain('ExpiringKeys.set("order:1")');
  expect(error.message).not.toContain('4111');
});
