import { setImmediate as settle } from 'node:timers/promises';
import { MemoryBudget } from '../../lib/core/memory-budget.js';
import { Queues } from '../../lib/handlers/queues.js';
import { Marks } from '../../lib/notifications/sharing/marks.js';

const BUDGET = 125_000;

let gaps;
let queues;

beforeEach(() => {
  gaps = [];
  queues = new Queues(
    { gap: (gap) => gaps.push(gap), failure() {}, changed() {} },
    new MemoryBudget(BUDGET),
  );
});

/** A queue whose handler is stuck until `release()`. */
function stuckQueue(from = queues) {
  const handled = [];
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const call = (event) => released.then(() => handled.push(event));
  const queue = from.create({ name: 'Stuck.handle', concurrency: 1, call });
  const fill = (count, key = 'key') => {
    for (let n = 0; n < count; n++) queue.push(key, n);
  };
  return { queue, handled, release, fill };
}

it('drops nothing within the budget', async () => {
  const { handled, release, fill } = stuckQueue();
  fill(200);
  release();
  await queues.idle();
  expect([handled.length, queues.dropped, gaps]).toEqual([200, 0, []]);
});

it('drops from the longest queue, whichever one the last event came to', async () => {
  const [long, short] = [stuckQueue(), stuckQueue()];
  long.fill(280);
  short.fill(100);
  expect(long.queue.waitingBytes + short.queue.waitingBytes).toBeLessThanOrEqual(BUDGET);
  long.release();
  short.release();
  await queues.idle();
  expect(short.handled).toHaveLength(100);
  expect(queues.dropped).toBeGreaterThan(0);
  expect(long.handled).toEqual([...Array(280 - queues.dropped).keys()]);
});

it('reports one gap that spans the drops, once there is room again', async () => {
  const { release, fill } = stuckQueue();
  fill(200);
  const beforeDrops = Date.now();
  fill(2000);
  const afterDrops = Date.now();
  expect([queues.isOverflowing, gaps]).toEqual([true, []]);
  release();
  await queues.idle();
  expect([queues.isOverflowing, gaps]).toMatchObject([false, [{ reason: 'overflow' }]]);
  expect(gaps[0].from.getTime()).toBeLessThanOrEqual(beforeDrops);
  expect(gaps[0].to.getTime()).toBeGreaterThanOrEqual(afterDrops);
});

it('ends the overflow of one queue while another stays stuck', async () => {
  const [stuck, slow] = [stuckQueue(), stuckQueue()];
  stuck.fill(50);
  slow.fill(2000);
  slow.release();
  await settle();
  expect(gaps).toMatchObject([{ reason: 'overflow' }]);
});

it('counts the size of keys against the budget', () => {
  const large = new Queues({ gap() {}, failure() {}, changed() {} }, new MemoryBudget(2 ** 28));
  const { queue, fill } = stuckQueue(large);
  fill(200, 'k'.repeat(2 ** 20));
  expect(large.dropped).toBe(199 - queue.waiting);
  expect(queue.waitingBytes / 2 ** 20).toBeGreaterThan(250);
  expect(queue.waitingBytes / 2 ** 20).toBeLessThanOrEqual(256);
});

it('gives up all waiting events on request, and is idle when the running ones end', async () => {
  const { handled, release, fill } = stuckQueue();
  fill(10);
  let isIdle = false;
  const idle = queues.idle().then(() => (isIdle = true));
  expect(queues.abandon()).toBe(9);
  await settle();
  expect(isIdle).toBe(false);
  release();
  await idle;
  expect([handled, queues.dropped]).toEqual([[0], 9]);
});

it("a shared group's notes do not pile up behind a call that never ends", () => {
  const marks = new Marks();
  const stuck = marks.add('a/0', false);
  marks.add('b/0', false);
  const beats = Array.from({ length: 100_000 }, (_, n) => marks.add(`a/${n + 1}`, false));
  marks.forgetBefore(stuck);
  expect(beats.filter(({ id }) => marks.get(id)).length).toBeLessThan(20_000);
  expect(marks.get('b/0')).toBeDefined();
});
