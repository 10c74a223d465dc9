import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Queue, Worker } from 'bullmq';
import { holds, startShop } from '../durable/shop.js';
import { onCleanup, RedisServer, until } from '../support/index.js';
import { codeWith, compile } from './example.js';

const HOUR_MS = 3_600_000;

let redis, queue, shop;

beforeEach(async () => {
  redis = await RedisServer.start();
  queue = new Queue('orders', { connection: redis.client() });
  onCleanup(() => queue.close());
  shop = await startShop(redis, { pattern: 'deadline:order:<id>' });
});

/** In a process of its own, which must end by itself. */
function runScript() {
  const file = compile(codeWith('docs/migrating.md', 'moveDelayedJobs'));
  const env = { ...process.env, REDIS_URL: redis.url };
  return promisify(execFile)(process.execPath, [file], { env, timeout: 30_000 });
}

const add = (id, options) => queue.add('close', { id }, { jobId: `order-${id}`, ...options });
const deadlineOf = async (id) => (await shop.keys.get(`deadline:order:${id}`)).expiresAt.getTime();

test('each delayed job becomes a deadline, with its data and its time', async () => {
  const ids = Array.from({ length: 300 }, (_, id) => id);
  const timestamp = Date.now();
  await Promise.all(ids.map((id) => add(id, { timestamp, delay: HOUR_MS + (id % 7) })));
  await add('overdue', { delay: 1 });

  await runScript();

  await holds(shop, { scheduled: ids.length });
  const deadlines = await Promise.all(ids.map(deadlineOf));
  expect(deadlines).toEqual(ids.map((id) => timestamp + HOUR_MS + (id % 7)));
  expect(shop.events).toMatchObject([{ params: { id: 'overdue' }, value: '{"id":"overdue"}' }]);
  expect(await queue.getDelayedCount()).toBe(0);
});

test('a job that was postponed, or waits for a retry, keeps its new time', async () => {
  const timestamp = Date.now() - HOUR_MS;
  const postponed = await add('postponed', { timestamp, delay: HOUR_MS + 60_000 });
  await add('failed', { timestamp, attempts: 2, backoff: HOUR_MS });
  const from = Date.now();
  await postponed.changeDelay(HOUR_MS);
  const fail = () => Promise.reject(new Error('The database is away'));
  const worker = new Worker('orders', fail, { connection: redis.client() });
  onCleanup(() => worker.close());
  await until(async () => (await queue.getDelayedCount()) === 2);
  const to = Date.now();

  await runScript();

  for (const id of ['postponed', 'failed']) {
    expect(await deadlineOf(id)).toBeGreaterThanOrEqual(from + HOUR_MS);
    expect(await deadlineOf(id)).toBeLessThanOrEqual(to + HOUR_MS);
  }
});

test("it leaves other jobs and the app's own deadlines alone, and may be repeated", async () => {
  await queue.upsertJobScheduler('report', { every: HOUR_MS, startDate: Date.now() + HOUR_MS });
  await queue.add('mail', { id: 1 }, { delay: HOUR_MS });
  await add(2, { delay: HOUR_MS });
  const at = new Date(Date.now() + 2 * HOUR_MS);
  await shop.keys.set('deadline:order:2', '', { at });

  await runScript();
  await runScript();

  await holds(shop, { scheduled: 1 });
  expect(await deadlineOf(2)).toBe(at.getTime());
  const left = await queue.getDelayed();
  expect(new Set(left.map(({ name }) => name))).toEqual(new Set(['mail', 'report']));
});

test('a job stays in the queue if its key cannot be written', async () => {
  await shop.app.close();
  await redis.call('FLUSHALL');
  await add(1, { delay: HOUR_MS });

  await expect(runScript()).rejects.toThrow('NO_GROUP');

  expect(await queue.getDelayedCount()).toBe(1);
});
