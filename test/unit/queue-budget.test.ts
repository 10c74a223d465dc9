import { setImmediate as settle } from 'node:timers/promises';
import { MemoryBudget } from '../../lib/core/memory-budget.js';
import { Status } from '../../lib/core/status.js';
import { Invoker } from '../../lib/handlers/invoker.js';
import { Queues } from '../../lib/handlers/queues.js';

const BUDGET = 125_000;

let gaps;
let queues;

function createQueues(bytes) {
  const status = new Status().on('gap', (gap) => gaps.push(gap));
  status.enter('running');
  return new Queues(status, new Invoker(), new MemoryBudget(bytes));
}

const dropped = (from = queues) => from.status.counters.dropped;
const isOverflowing = () => queues.status.problems.length > 0;

beforeEach(() => {
  gaps = [];
  queues = createQueues(BUDGET);
});

/** A queue whose handler is stuck until `release()`. */
function stuckQueue(from = queues) {
  const handled = [];
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const call = (event) => released.then(() => handled.push(event));
  const queue = from.create({ name: 'Stuck.handle', concurrency: 1, timeoutMs: 300_000, call });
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
  expect([handled.length, dropped(), gaps]).toEqual([200, 0, []]);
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
  expect(dropped()).toBeGreaterThan(0);
  expect(long.handled).toEqual([...Array(280 - dropped()).keys()]);
});

it('reports one gap that spans the drops, once there is room again', async () => {
  const { release, fill } = stuckQueue();
  fill(200);
  const beforeDrops = Date.now();
  fill(2000);
  const afterDrops = Date.now();
  expect([isOverflowing(), gaps]).toEqual([true, []]);
  release();
  await queues.idle();
  expect([isOverflowing(), gaps]).toMatchObject([false, [{ reason: 'overflow' }]]);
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
  const large = createQueues(2 ** 28);
  const { queue, fill } = stuckQueue(large);
  fill(200, 'k'.repeat(2 ** 20));
  expect(dropped(large)).toBe(199 - queue.waiting);
  expect(queue.waitingBytes / 2 ** 20).toBeGreaterThan(250);
  expect(queue.waitingBytes / 2 ** 20).toBeLessThanOrEqual(256);
});

it('gives up all waiting events and running calls on request', async () => {
  const { handled, release, fill } = stuckQueue();
  fill(10);
  const idle = queues.idle();
  queues.abandon();
  await idle;
  release();
  await settle();
  expect([handled, dropped()]).toEqual([[0], 9]);
});
