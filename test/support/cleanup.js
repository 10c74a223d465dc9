/** @type {Array<() => unknown>} */
const steps = [];

/**
 * Registers a step for `cleanup()`. Servers, proxies and their clients register themselves.
 * @param {() => unknown} step
 */
export function onCleanup(step) {
  steps.push(step);
}

/** A position to give to `cleanup()`, to spare what has been registered so far. */
export function cleanupMark() {
  return steps.length;
}

/** Runs the steps newest first, so that an app closes before its server. A failure skips none. */
export async function cleanup(mark = 0) {
  const errors = [];
  while (steps.length > mark) {
    try {
      await steps.pop()();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors.length === 1 ? errors[0] : new AggregateError(errors);
}
