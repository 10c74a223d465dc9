import { createHash } from 'node:crypto';
import type { NodeSubscriber } from '../node-subscriber.js';
import type { Consumer, Job } from './job.js';

/** Short, because being late costs more here than reading a key twice. */
const TIMEOUT_MS = 1200;

/** A part of the app that scans or reads keys, which one instance can do for all. */
export interface Reader {
  /** Anything that JSON can hold. Instances share the reading only if they agree in it. */
  definition: unknown;
  consumerFor(subscriber: NodeSubscriber): Consumer;
}

/** One job for all readers, so that the same instance leads them and one scan serves them all. */
export function readingJob(readers: readonly Reader[]): Job {
  const definitions = JSON.stringify(readers.map(({ definition }) => definition));
  return {
    name: `reading/${createHash('sha256').update(definitions).digest('hex').slice(0, 16)}`,
    interests: [],
    timeoutMs: TIMEOUT_MS,
    mayRepeat: true,
    confirmsDeletions: false,
    consumerFor(subscriber) {
      const consumers = readers.map((reader) => reader.consumerFor(subscriber));
      return {
        lead(term) {
          if (subscriber.connection) subscriber.primary.scanner.lead(subscriber.connection, term);
          for (const consumer of consumers) consumer.lead?.(term);
        },
        follow: (cover) => consumers.forEach((consumer) => consumer.follow?.(cover)),
        async recorded() {
          const lapses = await Promise.all(consumers.map(async (each) => each.recorded?.() ?? 0));
          return lapses.reduce((sum, count) => sum + count, 0);
        },
        isScanning: () => consumers.some((consumer) => consumer.isScanning?.()),
      };
    },
  };
}
