import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from 'bullmq';
import { Cluster, Redis } from 'ioredis';
import { CONCURRENCY, order } from '../orders.js';

/** Delayed jobs with an id, removed when done. */
export async function start(options, tally) {
  const { seeds, workers = true, concurrency = CONCURRENCY, handlerMs, bytes } = options;
  const patient = { maxRetriesPerRequest: null };
  const connection = seeds
    ? new Cluster(seeds, { redisOptions: patient })
    : new Redis({ ...options.connection, ...patient });
  // On Cluster, BullMQ needs all keys of a queue in one slot.
  const name = seeds ? '{orders}' : 'orders';
  const queue = new Queue(name, { connection });
  await queue.waitUntilReady();

  const handle = async (job) => {
    tally.add(tally.needsIds && Number(job.data.id));
    if (handlerMs) await sleep(handlerMs);
  };
  const worker = workers ? new Worker(name, handle, { connection, concurrency }) : undefined;
  await worker?.waitUntilReady();

  const jobId = (id) => `order-${id}`;
  const opts = (id, at) => ({ jobId: jobId(id), delay: at - Date.now(), removeOnComplete: true });
  const job = ([id, at]) => ({ name: 'close', data: order(id, bytes), opts: opts(id, at) });
  return {
    schedule: (id, at) => queue.add('close', order(id, bytes), opts(id, at)),
    bulk: (orders) => queue.addBulk(orders.map(job)),
    async move(id, at) {
      await (await queue.getJob(jobId(id))).changeDelay(at - Date.now());
      return true;
    },
    cancel: (id) => queue.remove(jobId(id)),
    close: () => worker?.close(),
  };
}
