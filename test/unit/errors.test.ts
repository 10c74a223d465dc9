import { inspect } from 'node:util';
import { about, asKeyspaceError, isTransient, messageOf } from '../../lib/core/errors.js';
import { checkSupported } from '../../lib/redis/server-version.js';
import { translate } from '../../lib/redis/replies.js';

const reply = (message) => Object.assign(new Error(message), { name: 'ReplyError' });

it.each([
  ['caught', (error) => about('Redis at a:1', error)],
  ['from a command', (error) => translate(error, 'OUTCOME_UNKNOWN')],
])('a TypeError that is %s is no outage, and keeps its cause', (_, report) => {
  const cause = new TypeError('x is not a function');
  const error = report(cause);
  expect(error.code).toBe('INTERNAL');
  expect(error.message).toContain('TypeError: x is not a function');
  expect(error.cause).toBe(cause);
  expect(isTransient(error)).toBe(false);
});

it("a cause has the stack, but not a command's arguments", () => {
  const thrown = Object.assign(new TypeError('bad'), { command: { args: ['s3cret'] } });
  const error = asKeyspaceError(thrown);
  expect(error.cause).toMatchObject({ name: 'TypeError', stack: thrown.stack });
  expect(inspect(error, { depth: 9, showHidden: true })).not.toContain('s3cret');
});

it.each([
  ['NOREPLICAS Not enough good replicas to write.', 'UNAVAILABLE'],
  [
    'ERR Error running script (call to f_1): @user_script:1: @user_script: 1: -MISCONF Redis is',
    'UNAVAILABLE',
  ],
  ['WRONGTYPE Operation against a key', 'REFUSED'],
])('%s is %s', (text, code) => {
  expect(translate(reply(text), 'OUTCOME_UNKNOWN').code).toBe(code);
});

it("an error without a message, as Node's for a refused host, has those of its members", () => {
  const members = ['::1', '127.0.0.1'].map((host) => new Error(`connect ECONNREFUSED ${host}`));
  const text = 'connect ECONNREFUSED ::1, connect ECONNREFUSED 127.0.0.1';
  expect(messageOf(new AggregateError(members))).toBe(text);
  expect(messageOf(new AggregateError(members, 'all failed'))).toBe('all failed');
  expect(messageOf(new Error())).toBe('');
});

it('a server before Redis 6.0 is refused', () => {
  expect(() => checkSupported({ product: 'Redis', version: '6.0.0' })).not.toThrow();
  expect(() => checkSupported({ product: 'Redis', version: '5.0.14' })).toThrow(
    'this is Redis 5.0.14. Use Redis 6.0 or later',
  );
});
