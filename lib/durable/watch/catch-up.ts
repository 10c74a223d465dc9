import type { Namespace } from '../../core/namespace.js';
import { PatternIndex } from '../../core/pattern-index.js';
import type { ScanPace } from '../../notifications/scanner.js';
import type { Watcher } from './watcher.js';

/** A step waits for its keys to be read, but a server that is slow about one must not stop it. */
const STEP_WAIT_MS = 250;

/**
 * Finds the entries whose keys were deleted while nobody listened, the nearest deadlines first.
 * Those whose deadline has passed cannot be told from expiries, and are delivered in doubt.
 */
export async function checkEntries(watcher: Watcher, pace: ScanPace): Promise<void> {
  const { primary, context } = watcher;
  const steps = context.reconciler.findMissing(primary);
  let failure: { error: unknown } | undefined;
  await watcher.subscriber.scanner.repeat(pace, async () => {
    // A walk that has thrown is over, so it must not be taken for one that has finished.
    const step = await steps.next().catch((error: unknown) => void (failure = { error }));
    if (!step || step.done) return false;
    for (const key of step.value) watcher.recheck(key);
    await pace.life.within(STEP_WAIT_MS, watcher.backlog.flushed());
    return true;
  });
  if (failure) throw failure.error;
}

/** Finds the keys that were written while nobody listened. */
export function scanKeys(watchers: Watcher[], namespace: Namespace, pace: ScanPace): Promise<void> {
  const index = new PatternIndex<Watcher>();
  for (const watcher of watchers) index.add(watcher.context.handler.patterns, watcher);
  const patterns = watchers.flatMap(({ context }) => context.handler.patterns);
  return watchers[0].subscriber.scanner.scan(pace, namespace, patterns, async (keys) => {
    for (const key of keys) for (const { target } of index.find(key)) target.recheck(key);
    await pace.life.within(STEP_WAIT_MS, Promise.all(watchers.map((each) => each.flushed())));
  });
}
