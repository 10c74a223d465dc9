import { setImmediate as settle } from 'node:timers/promises';
import fc from 'fast-check';
import { MemoryBudget } from '../../lib/core/memory-budget.js';
import { Status } from '../../lib/core/status.js';
import { Invoker } from '../../lib/handlers/invoker.js';
import { Queues } from '../../lib/handlers/queues.js';

/** A queue whose events are named by key and number, as `a1`. Calls last until `end()`. */
function setUp(concurrency, body = (_event, held) => held) {
  const [started, failures, open] = [[], [], new Map()];
  const call = (event) => {
    started.push(event);
    return body(event, new Promise((resolve) => open.set(event, resolve)));
  };
  const status = new Status().on('failure', (failure) => failures.push(failure));
  const queues = new Queues(status, new Invoker(), new MemoryBudget(Infinity));
  const queue = queues.create({ name: 'Shop.close', concurrency, timeoutMs: 300_000, call });
  const push = (...events) => events.forEach((event) => queue.push(event[0], event));
  const end = (event, outcome?) => {
    open.get(event)(outcome);
    open.delete(event);
    return settle();
  };
  return { queue, started, failures, open, push, end };
}

it('runs up to `concurrency` keys at once, in order of arrival', async () => {
  const { queue, started, push, end } = setUp(2);
  push('a1', 'b1', 'c1', 'd1');
  expect(queue.status()).toEqual({ handler: 'Shop.close', waiting: 2, running: 2 });
  await end('b1');
  expect(started).toEqual(['a1', 'b1', 'c1']);
});

it('lets other keys pass one that is busy', async () => {
  const { started, push, end } = setUp(2);
  push('a1', 'a2', 'a3', 'b1');
  expect(started).toEqual(['a1', 'b1']);
  await end('a1');
  expect(started).toEqual(['a1', 'b1', 'a2']);
});

it('reports a throw or a rejection, and goes on with that key', async () => {
  const error = new Error('No');
  const { queue, started, failures, push, end } = setUp(1, (event, held) => {
    if (event === 'a2') throw error;
    return event === 'a1' ? held : undefined;
  });
  push('a1', 'a2', 'a3');
  await end('a1', Promise.reject(error));
  expect(failures).toEqual(
    ['a1', 'a2'].map((event) => ({ handler: 'Shop.close', error, event, isFinal: true })),
  );
  expect(started).toEqual(['a1', 'a2', 'a3']);
  expect(queue.running.size).toBe(0);
});

it('works off a long line of calls that return at once', async () => {
  const { queue, started, push, end } = setUp(2, (event, held) => event === 'a0' && held);
  for (let n = 0; n < 30_000; n++) push(`a${n}`);
  await end('a0');
  expect(started).toHaveLength(30_000);
  expect(queue).toMatchObject({ waiting: 0, waitingBytes: 0 });
});

it('keeps order and limit for events that the handler itself causes', async () => {
  const { started, push, end } = setUp(1, (event, held) => {
    if (event === 'a1') push('a2', 'b1');
    if (event === 'a2') push('b2');
    return held;
  });
  push('a1');
  expect(started).toEqual(['a1']);
  await end('a1');
  expect(started).toEqual(['a1', 'a2']);
  await end('a2');
  await end('b1');
  expect(started).toEqual(['a1', 'a2', 'b1', 'b2']);
});

it('calls a handler that returns at once for the events it causes, after it has returned', () => {
  const ended = [];
  const { queue, push } = setUp(1, (event) => {
    if (event === 'a1') push('a2');
    ended.push(event);
  });
  push('a1');
  expect(ended).toEqual(['a1', 'a2']);
  expect(queue.waiting).toBe(0);
});

it('drops the newest events, those behind a busy key too', async () => {
  const { queue, started, push, end } = setUp(2);
  push('a1', 'a2', 'a3', 'a4');
  expect(queue.drop(1)).toBe(1);
  for (const event of ['a1', 'a2', 'a3']) await end(event);
  expect(started).toEqual(['a1', 'a2', 'a3']);
  expect(queue).toMatchObject({ running: { size: 0 }, waiting: 0, waitingBytes: 0 });
});

it('keeps order and limit however pushes and ends interleave', async () => {
  const steps = fc.array(fc.oneof(fc.constantFrom(...'abcd'.split('')), fc.nat(3)), {
    size: 'medium',
  });
  const property = fc.asyncProperty(fc.integer({ min: 1, max: 3 }), steps, async (limit, plan) => {
    const { queue, started, open, push, end } = setUp(limit);
    const pushed = [];
    for (let at = 0; at < plan.length || open.size > 0; at++) {
      const step = plan[at] ?? 0;
      if (typeof step === 'string') {
        pushed.push(`${step}${at}`);
        push(pushed.at(-1));
      } else if (open.size > 0) await end([...open.keys()][step % open.size]);
      const busyKeys = new Set([...open.keys()].map((event) => event[0]));
      expect(busyKeys.size).toBe(open.size);
      expect(open.size).toBeLessThanOrEqual(limit);
    }
    const byKey = (events) => events.toSorted((a, b) => a[0].localeCompare(b[0]));
    expect(byKey(started)).toEqual(byKey(pushed));
    expect(queue).toMatchObject({ running: { size: 0 }, waiting: 0, waitingBytes: 0 });
  });
  await fc.assert(property, { seed: 7, numRuns: 60 });
});
