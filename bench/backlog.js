import { setTimeout as sleep } from 'node:timers/promises';
import { Contender } from './contender.js';
import { serverCpuMs } from './server.js';

/** Long enough that every order is written as a delayed one. */
const TTL_MS = 500;

/** Leaves that many orders due, which no worker has seen. */
export async function buildBacklog(name, servers, options, count) {
  const producer = await Contender.start(name, servers, { ...options, workers: false });
  await producer.ask('bulk', { count, ttlMs: TTL_MS });
  await producer.ask('close');
  await producer.stop();
  await sleep(TTL_MS);
}

/**
 * Boots a worker on a backlog. The rate runs from the handler's first call to its last. Redis's CPU
 * runs from before the boot until the worker has closed, so every acknowledgement is in it.
 */
export async function drainBacklog(name, servers, options, count, link = servers) {
  const before = await serverCpuMs(servers);
  const worker = await Contender.start(name, link, options, { target: count });
  await worker.received(count);
  await worker.ask('close');
  const redisMs = (await serverCpuMs(servers)) - before;
  const [{ ms, bootMs }, calls] = [await worker.ask('tally'), await worker.ask('count')];
  await worker.stop();
  if (calls !== count) throw new Error(`${name} made ${calls} calls for ${count} orders`);
  return { rate: (1000 * count) / ms, redisUs: (1000 * redisMs) / count, bootMs };
}
