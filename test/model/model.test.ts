// Made-up histories show where the model draws each line.
import { judge } from './model.js';

const CALM = { isFaultless: true, isAlwaysHeard: true, horizon: 1000 };
const FAULTY = { isFaultless: false, isAlwaysHeard: false, horizon: 1000 };

function step(action, [from, to = from], result, value?, deadline?) {
  const timed = deadline && { deadline: { from: deadline, to: deadline } };
  return { action, key: 'k', ran: { from, to }, result, value, ...timed };
}

const set = step('set', [0], true, 'one', 100);
const setByOther = step('SET', [0], true, 'one', 100);
const call = {
  key: 'k',
  id: 'a',
  value: 'one',
  attempt: 1,
  inDoubt: false,
  expiredAt: 100,
  startedAt: 101,
  outcome: 'done',
};
const second = { ...call, attempt: 2, startedAt: 200 };
const cutShort = { ...call, outcome: undefined };
const extended = (to) => ({ ...step('extend', [50], true, undefined, to), byMs: 30 });
const deleted = step('DEL', [50], true);
const doubted = { ...call, inDoubt: true };
const overtaken = { ...call, startedAt: 151 };
const lengthened = step('PEXPIRE', [50], true, undefined, 5000);
const setAgain = step('set', [150], true, 'two', 5000);
const remade = [set, step('SET', [140], true, 'other', 5000), setAgain];
const rewritten = [set, step('SET', [50], true, 'two', 100)];
const movedTo = (to) => [...rewritten, step('expire', [60], true, undefined, to)];
const callAt = (at) => ({ ...call, expiredAt: at, startedAt: at + 1 });
const LONG = { horizon: 5000 };

test.each([
  ['an extension', CALM, [set, extended(130)], [{ ...call, expiredAt: 130, startedAt: 131 }]],
  ['a delivery', CALM, [set], [call]],
  ['a retry', CALM, [set], [{ ...call, outcome: 'threw' }, second]],
  ['a repeat after a fault', FAULTY, [set], [call, second]],
  ['a cancel that wins a race', CALM, [set, step('cancel', [90, 110], true)], []],
  ['a cancel that loses a race', CALM, [set, step('cancel', [90, 110], false)], [call]],
  ['a lost cancel that ran', FAULTY, [set, step('cancel', [50], 'unknown')], []],
  ['a lost cancel that did not', FAULTY, [set, step('cancel', [50], 'unknown')], [call]],
  ['no value for a key that was never read', CALM, [setByOther], [{ ...call, value: undefined }]],
  ['no call for a key that was never heard', FAULTY, [setByOther], []],
  ['a call after a DEL that was not read in time', FAULTY, [set, deleted], [doubted]],
  ['doubt of a deadline that may have passed unheard', FAULTY, [set], [doubted]],
  ['a call after an extension that was not heard', FAULTY, [set, lengthened], [doubted]],
  ['a call after an extension that set() overtook', CALM, [set, lengthened, setAgain], [overtaken]],
  [
    'doubt after a DEL that set() overtook',
    CALM,
    [set, deleted, setAgain],
    [{ ...overtaken, inDoubt: true }],
  ],
  ['the call for a key that was made anew', CALM, remade, [call]],
  ['the old value after an unheard write', { ...FAULTY, ...LONG }, movedTo(2000), [callAt(2000)]],
  [
    'doubt once the next key of that name is cancelled',
    CALM,
    [set, setAgain, step('cancel', [160], true)],
    [doubted],
  ],
])('the model allows %s', (_name, rules, steps, calls) => {
  expect(judge(['k'], steps, calls, rules)).toBeUndefined();
});

test.each([
  ['a wrong extension', CALM, [set, extended(80)], [{ ...call, expiredAt: 80 }]],
  [
    'a setIfAbsent() that overwrites',
    CALM,
    [set, step('setIfAbsent', [50], true, 'one', 100)],
    [call],
  ],
  ['a loss', FAULTY, [set], []],
  ['the loss of an adopted key', FAULTY, [setByOther, step('read', [10], true)], []],
  ['the loss of a key that was heard', CALM, [setByOther], []],
  ['an early call', FAULTY, [set], [{ ...call, startedAt: 99, expiredAt: 99 }]],
  ['a wrong value', FAULTY, [set], [{ ...call, value: undefined }]],
  [
    'the old value after a write that was heard',
    { ...CALM, ...LONG },
    movedTo(2000),
    [callAt(2000)],
  ],
  ['the old value for a deadline that was moved near', FAULTY, movedTo(500), [callAt(500)]],
  ['a wrong expiredAt', FAULTY, [set], [{ ...call, expiredAt: 99 }]],
  ['a repeat without a fault', CALM, [set], [call, second]],
  ['a repeat under a new id', FAULTY, [set], [call, { ...second, id: 'b' }]],
  ['work that is not taken over', FAULTY, [set], [cutShort]],
  ['a call after a true cancel', FAULTY, [set, step('cancel', [90, 110], true)], [call]],
  ['no call after a false cancel', FAULTY, [set, step('cancel', [90, 110], false)], []],
  ['a false cancel in good time', FAULTY, [set, step('cancel', [50], false)], [call]],
  ['a true cancel after the deadline', FAULTY, [set, step('cancel', [150], true)], []],
  [
    'a passed deadline that a new set() swallows',
    FAULTY,
    [set, step('set', [150], true, 'two', 160)],
    [{ ...call, value: 'two', expiredAt: 160, startedAt: 161 }],
  ],
  ['a call after a DEL that was read', FAULTY, [set, deleted, step('read', [60], false)], [call]],
  ['a call for a key that was heard to live on', CALM, [set, step('PERSIST', [50], true)], [call]],
  ['a call after a DEL that was heard', CALM, [set, deleted], [doubted]],
  ['no doubt after a DEL', FAULTY, [set, deleted], [call]],
  ['no doubt after an extension and a DEL', FAULTY, [set, lengthened, deleted], [call]],
  ['no doubt after a DEL that set() overtook', CALM, [set, deleted, setAgain], [overtaken]],
  [
    'a retry that drops the doubt',
    FAULTY,
    [set, deleted],
    [{ ...doubted, outcome: 'threw' }, second],
  ],
  ['doubt in a group that listened', CALM, [set], [doubted]],
  ['the loss of a key that was made anew', FAULTY, remade, []],
  ['no value for a key that was made anew', CALM, remade, [{ ...call, value: undefined }]],
])('the model refuses %s', (_name, rules, steps, calls) => {
  expect(judge(['k'], steps, calls, rules)).toEqual(expect.any(String));
});

const cancelIf = (ifValue, result) => ({ ...step('cancel', [50], result), ifValue });

test.each([
  [true, 'a match that cancels', [set, cancelIf('one', true)], []],
  [true, 'a mismatch that does not', [set, cancelIf('two', false)], [call]],
  [true, 'a match with the copy of a deleted key', [set, deleted, cancelIf('one', true)], []],
  [false, 'a match that does not cancel', [set, cancelIf('one', false)], [call]],
  [false, 'a mismatch that cancels', [set, cancelIf('two', true)], []],
  [false, 'a mismatch that cancels and denies it', [set, cancelIf('two', false)], []],
  [false, 'a match with a value that the key never had', [set, deleted, cancelIf('two', true)], []],
])('of ifValue, the model says %s to %s', (isAllowed, _name, steps, calls) => {
  expect(judge(['k'], steps, calls, CALM) === undefined).toBe(isAllowed);
});

const EVICTING = { ...FAULTY, evictions: [{ from: 40, to: 45 }] };

test.each([
  [true, 'a call for an evicted key', [set], [call]],
  [true, 'a DEL that finds it gone', [set, step('DEL', [50], false)], [call]],
  [true, 'a DEL that may have come first', [set, step('DEL', [44, 50], true)], []],
  [true, 'no call for a key that was evicted unread', [setByOther], []],
  [false, 'the loss of an evicted key', [set], []],
  [false, 'a false cancel of it', [set, step('cancel', [50], false)], [call]],
])('with eviction, the model says %s to %s', (isAllowed, _name, steps, calls) => {
  expect(judge(['k'], steps, calls, EVICTING) === undefined).toBe(isAllowed);
});

const damaged = (from, to, losesEntries) => ({
  ...FAULTY,
  losesWrites: true,
  damages: [{ span: { from, to }, losesEntries }],
});
const mended = { ...call, id: 'b', value: undefined };

test.each([
  [true, 'the loss of a write in the tail', damaged(0, 10, true), []],
  [true, 'a repeat of a call in the tail', damaged(90, 110, true), [call, call]],
  [true, 'a mended entry', damaged(0, 10, true), [mended]],
  [false, 'the loss of a write before the tail', damaged(90, 110, true), []],
  [false, 'a repeat under a new id after the tail', damaged(90, 110, true), [call, mended]],
  [false, 'the loss of an entry that has its record', damaged(0, 10, false), []],
  [false, 'an empty value for a missing copy', damaged(0, 10, false), [{ ...call, value: '' }]],
  [false, 'an early call', damaged(0, 10, true), [{ ...mended, startedAt: 99 }]],
])('with damage, the model says %s to %s', (isAllowed, _name, rules, calls) => {
  expect(judge(['k'], [set], calls, rules) === undefined).toBe(isAllowed);
});

const REMINDING = { ...CALM, beforeMs: 3000 };
const setAt = (time, deadline) => step('set', [time], true, 'one', deadline);
const reminded = (id, expiredAt, startedAt) => ({ ...call, id, expiredAt, startedAt });
const [near, first] = [setAt(0, 2000), reminded('a', 2000, 1)];
const again = reminded('b', 2500, 60);

test.each([
  [true, 'a reminder at once', [near], [first]],
  [true, 'none for a far deadline', [setAt(0, 9000)], []],
  [true, 'none for a deadline that may have passed', [set], []],
  [true, 'a second after a far deadline', [near, setAt(20, 9000), setAt(50, 2500)], [first, again]],
  [false, 'a loss', [near], []],
  [false, 'one that never succeeds', [near], [{ ...first, outcome: 'threw' }]],
  [false, 'an early one', [setAt(0, 3100)], [reminded('a', 3100, 99)]],
  [false, 'a late one', [set], [reminded('a', 100, 5000)]],
  [false, 'a repeat after a near deadline', [near, setAt(50, 2500)], [first, again]],
  [false, 'no second after a far deadline', [near, setAt(20, 9000), setAt(50, 2500)], [first]],
  [
    false,
    'one after a cancel',
    [setAt(0, 3100), step('cancel', [50], true)],
    [reminded('a', 3100, 101)],
  ],
])('of reminders, the model says %s to %s', (isAllowed, _name, steps, calls) => {
  expect(judge(['k'], steps, calls, REMINDING) === undefined).toBe(isAllowed);
});
