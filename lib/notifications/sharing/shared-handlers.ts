import type { SharedHandler } from '../../core/dispatch.js';
import type { Status } from '../../core/status.js';
import type { Consumer, Job } from './job.js';

/** Long, because a leader that is replaced by mistake has its calls repeated. */
const TIMEOUT_MS = 5000;

export function sharedHandlerJob(handler: SharedHandler, status: Status): Job {
  const { group, interests } = handler;
  const consumer: Consumer = {
    take: (message, turn) => handler.take(message, turn),
    lost: ({ count, from }) => {
      status.counters.dropped += count;
      status.gaps.missed('overflow', from);
    },
  };
  return {
    name: `shared/${group}`,
    interests,
    timeoutMs: TIMEOUT_MS,
    mayRepeat: false,
    confirmsDeletions: interests.some((interest) => interest.takes('del')),
    consumerFor: () => consumer,
  };
}
