import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { CONCURRENCY, orderJson } from '../orders.js';

/** Delayed jobs with an id, removed when done. */
export async function start({ connection: options, workers = true }, tally) {
  const connection = new Redis({ ...options, maxRetriesPerRequest: null });
  const queue = new Queue('orders', { connection });
  await queue.waitUntilReady();
  if (workers) {
    const handle = async (job) => tally.add(tally.needsIds && Number(job.data.id));
    await new Worker('orders', handle, { connection, concurrency: CONCURRENCY }).waitUntilReady();
  }
  return {
    schedule: (id, at) => {
      const job = { jobId: `order-${id}`, delay: at - Date.now(), removeOnComplete: true };
      return queue.add('close', JSON.parse(orderJson(id)), job);
    },
    refresh: async (id, ttlMs) => (await queue.getJob(`order-${id}`)).changeDelay(ttlMs),
  };
}
