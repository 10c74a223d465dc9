import fc from 'fast-check';
import { bytesOf, DeadlineHeap } from '../../lib/on-time/deadline-heap.js';
import { Deadlines } from '../../lib/on-time/deadlines.js';

const k = (n) => `k${String(n).padStart(3, '0')}`;

/** With room for `capacity` keys of four bytes. */
function holding(times, capacity = 1000) {
  const deadlines = new DeadlineHeap(() => capacity * bytesOf(k(0)));
  times.forEach((at, index) => deadlines.set(k(index), at));
  return deadlines;
}

function takeAll(deadlines, time = Number.MAX_VALUE) {
  const due = [];
  while (deadlines.next <= time) due.push(...deadlines.takeDue(time, 4));
  return due;
}

const range = (count, first = 0) => Array.from({ length: count }, (_, n) => first + n);
const timesOf = (due) => due.map(({ at }) => at);

it('gives what is due, earliest first, up to a limit', () => {
  const deadlines = holding([30, 10, 40, 20]);
  expect(deadlines.next).toBe(10);
  expect(deadlines.takeDue(9, 10)).toEqual([]);
  expect(timesOf(deadlines.takeDue(30, 2))).toEqual([10, 20]);
  expect(deadlines.takeDue(30, 2)).toEqual([{ key: k(0), at: 30 }]);
  expect([deadlines.size, deadlines.next]).toEqual([1, 40]);
});

it('does not grow with keys that come and go, or whose deadline keeps moving', () => {
  const deadlines = holding([]);
  for (const n of range(20_000)) {
    deadlines.set('sliding', n);
    deadlines.set('shrinking', 1e6 - n);
    deadlines.set(`gone${n}`, 1e6);
    deadlines.delete(`gone${n}`);
  }
  expect(deadlines.bytes).toBe(bytesOf('sliding') + bytesOf('shrinking'));
  expect(timesOf(takeAll(deadlines))).toEqual([19_999, 1e6 - 19_999]);
});

describe('past its capacity', () => {
  it('keeps the nearest, and marks where it stopped', () => {
    const deadlines = holding(range(101).reverse(), 100);
    expect(deadlines.horizon).toBe(90);
    expect(timesOf(takeAll(deadlines))).toEqual(range(90));
  });

  it('turns away deadlines from the horizon on, and forgets a key that moves there', () => {
    const deadlines = holding(range(101), 100);
    deadlines.set('far', 90);
    deadlines.set(k(0), 95);
    deadlines.set('near', 0);
    const keys = takeAll(deadlines).map(({ key }) => key);
    expect(keys).toEqual(['near', ...range(89, 1).map(k)]);
  });

  it('keeps as many as fit of deadlines that are all the same', () => {
    const deadlines = holding(Array(500).fill(7), 100);
    expect([deadlines.size, deadlines.horizon]).toEqual([90, 7]);
  });
});

it('loses no deadline before the horizon, and gives none early or twice', () => {
  const key = fc.constantFrom(...'abcdefghijklmnop'.split(''));
  const action = fc.constantFrom('set', 'set', 'set', 'set', 'delete', 'take');
  const steps = fc.array(fc.tuple(action, key, fc.nat(30)), { size: 'medium' });
  const property = fc.property(fc.constantFrom(4, 7.5, 100), steps, (capacity, plan) => {
    const deadlines = holding([], capacity);
    const model = new Map();
    for (const [step, name, time] of [...plan, ['take', '', 30]]) {
      if (step === 'take') {
        for (const due of takeAll(deadlines, time)) {
          expect(due.at).toBe(model.get(due.key));
          expect(due.at).toBeLessThanOrEqual(time);
          model.delete(due.key);
        }
        const missed = [...model.values()].filter((at) => at <= time && at < deadlines.horizon);
        expect(missed).toEqual([]);
      } else {
        deadlines[step](name, time);
        model[step](name, time);
      }
      expect(deadlines.bytes).toBeLessThanOrEqual(capacity * bytesOf(k(0)));
      expect(deadlines.bytes).toBeGreaterThanOrEqual(deadlines.size * bytesOf('a'));
    }
  });
  fc.assert(property, { seed: 8, numRuns: 100 });
});

it('spreads many deadlines over heaps evenly, so that nearly all the room is used', () => {
  const capacity = 8 * 2 ** 20;
  const deadlines = new Deadlines(() => capacity);
  for (const n of range(100_000)) deadlines.set(`order:${n}`, 100_000 - n);
  const { bytes, horizon } = deadlines;
  expect(bytes).toBeLessThanOrEqual(capacity);
  expect(horizon).toBeGreaterThan((0.8 * capacity) / bytesOf('order:99999'));
  const times = timesOf(takeAll(deadlines, horizon - 1));
  expect(times.sort((a, b) => a - b)).toEqual(range(horizon - 1, 1));
});
