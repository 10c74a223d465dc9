import type { Dispatch } from '../../core/dispatch.js';
import type { GapReason } from '../../core/events.js';
import type { Interest } from '../../core/interest.js';
import type { Reporter } from '../../core/reporter.js';
import type { Consumer, Job } from './job.js';

/** Long, because a leader that is replaced by mistake has its calls repeated. */
const TIMEOUT_MS = 5000;

/** A job for each `shared` group among the interests. */
export function sharedHandlerJobs(
  all: readonly Interest[],
  dispatch: Dispatch,
  reporter: Reporter,
  missed: (reason: GapReason, from: number) => void,
): Job[] {
  return [...new Set(all.flatMap(({ group }) => group ?? []))].map((group) => {
    const interests = all.filter((interest) => interest.group === group);
    const consumer: Consumer = {
      take: (message, turn) => dispatch.sharedEvent(group, message, turn),
      lost: ({ count, from }) => {
        reporter.dropped(count);
        missed('overflow', from);
      },
      readmitted: (from) => missed('misconfigured', from),
    };
    return {
      name: `shared/${group}`,
      interests,
      timeoutMs: TIMEOUT_MS,
      mayRepeat: false,
      confirmsDeletions: interests.some((interest) => interest.takes('del')),
      consumerFor: () => consumer,
    };
  });
}
