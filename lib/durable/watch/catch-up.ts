import type { DurableHandler } from '../../core/durable.js';
import type { Namespace } from '../../core/namespace.js';
import { matchAny } from '../../core/pattern.js';
import type { Pace } from '../../redis/scanner.js';
import type { WatchStore } from './watch-store.js';
import type { GroupWatcher } from './watcher.js';

/** On Cluster, each bucket's nearest deadlines are checked before any bucket's later ones. */
const NEAREST_MS = 60_000;
/** A step waits for its keys to be read, but a server that is slow about one must not stop it. */
const STEP_WAIT_MS = 250;

/**
 * Finds the entries whose keys were deleted while nobody listened, the nearest deadlines first.
 * Those whose deadline has passed cannot be told from expiries, and are delivered in doubt.
 */
export async function checkEntries(watcher: GroupWatcher, store: WatchStore, pace: Pace) {
  const { primary } = watcher.subscriber;
  const now = Math.ceil(primary.clock.now());
  for (const [min, max] of [
    [now, now + NEAREST_MS],
    [now + NEAREST_MS + 1, Infinity],
  ]) {
    const steps = store.findMissing(primary, min, max);
    let failure: { error: unknown } | undefined;
    await primary.scanner.repeat(pace, async () => {
      // A walk that has thrown is over, so it must not be taken for one that has finished.
      const step = await steps.next().catch((error: unknown) => void (failure = { error }));
      if (!step || step.done) return false;
      for (const key of step.value) watcher.recheck(key);
      await pace.life.within(STEP_WAIT_MS, watcher.flushed());
      return true;
    });
    if (failure) throw failure.error;
  }
}

/** Finds the keys that were written while nobody listened. */
export function scanKeys(
  watcher: GroupWatcher,
  { patterns }: DurableHandler,
  namespace: Namespace,
  pace: Pace,
): Promise<void> {
  return watcher.subscriber.primary.scanner.scan(pace, namespace, patterns, async (keys) => {
    for (const key of keys) if (matchAny(patterns, key)) watcher.recheck(key);
    await pace.life.within(STEP_WAIT_MS, watcher.flushed());
  });
}
