/** The span in which some background work runs. Ending it clears its timers and its children. */
export class Lifetime {
  ended = false;
  private readonly cleanups = new Set<() => void>();

  /** Returns the function that takes the cleanup back. */
  onEnd(cleanup: () => void): () => void {
    if (this.ended) cleanup();
    else this.cleanups.add(cleanup);
    return () => void this.cleanups.delete(cleanup);
  }

  child(): Lifetime {
    const child = new Lifetime();
    child.onEnd(this.onEnd(() => child.end()));
    return child;
  }

  /** Resolves early at the end. */
  pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(
        () => {
          forget();
          resolve();
        },
        Math.max(ms, 0),
      );
      const forget = this.onEnd(() => {
        clearTimeout(timer);
        resolve();
      });
    });
  }

  /** The promise's result, or `undefined` if the time or the lifetime runs out first. */
  async within<Result>(ms: number, promise: Promise<Result>): Promise<Result | undefined> {
    const wait = this.child();
    try {
      return await Promise.race([promise, wait.pause(ms) as Promise<undefined>]);
    } finally {
      wait.end();
    }
  }

  whenEnded(): Promise<void> {
    return new Promise((resolve) => this.onEnd(resolve));
  }

  end(): void {
    this.ended = true;
    for (const cleanup of this.cleanups) {
      this.cleanups.delete(cleanup);
      cleanup();
    }
  }
}

/** The wait before the next try to connect: quick at first, and never above a second. */
export function reconnectDelay(failures: number): number {
  return Math.min(50 * 2 ** failures, 1000);
}
