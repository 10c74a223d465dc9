import { Gaps } from '../../lib/core/gaps.js';

let reported;
let gaps;

beforeEach(() => {
  reported = [];
  gaps = new Gaps((gap) => reported.push(gap));
});

it('reports a gap once, when it ends', () => {
  gaps.open('a', 'disconnected', 1000);
  expect(reported).toEqual([]);
  const before = Date.now();
  gaps.close('a');
  gaps.close('a');
  expect(reported).toEqual([
    { reason: 'disconnected', from: new Date(1000), to: expect.any(Date) },
  ]);
  expect(reported[0].to.getTime()).toBeGreaterThanOrEqual(before);
});

it('joins gaps that overlap, from the earliest start', () => {
  gaps.open('a', 'disconnected', 2000);
  gaps.open('b', 'misconfigured', 1000);
  gaps.close('a');
  gaps.close('unknown');
  expect(reported).toEqual([]);
  gaps.close('b');
  expect(reported).toMatchObject([{ reason: 'disconnected', from: new Date(1000) }]);
});

it.each([
  ['disconnected', 'failover', 'failover'],
  ['failover', 'disconnected', 'failover'],
  ['failover', 'startup', 'startup'],
  ['startup', 'failover', 'startup'],
])('%s and then %s is reported as %s', (first, second, reason) => {
  gaps.open('a', first, 1);
  gaps.open('a', second, 2);
  gaps.close('a');
  expect(reported).toMatchObject([{ reason }]);
});

it('carries nothing over to the next gap', () => {
  gaps.open('a', 'startup', 0);
  gaps.close('a');
  gaps.open('a', 'flush', 5000);
  gaps.close('a');
  expect(reported[1]).toMatchObject({ reason: 'flush', from: new Date(5000) });
});
