import type { Bytes } from '../../core/bytes.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { Hint } from './hints.js';

const WAIT_MS = 20;

/**
 * Pairs `expired` events with this process's claims, since those leave nothing to read. Either
 * may come first, so each is kept for one or two waits.
 */
export class OwnClaims {
  private newer = { hints: [] as Hint[], claims: new Map<Bytes, number>() };
  private older = { hints: [] as Hint[], claims: new Map<Bytes, number>() };
  private isAging = false;

  constructor(
    private readonly life: Lifetime,
    private readonly release: (hint: Hint, isClaimed: boolean) => void,
  ) {}

  /** The hint has an `expired`, and nothing else to read for. */
  hold(hint: Hint): void {
    this.newer.hints.push(hint);
    this.age();
  }

  /** The key's expiry was claimed, no earlier than that time of the server's. */
  add(key: Bytes, time: number): void {
    this.newer.claims.set(key, time);
    this.age();
  }

  releaseAll(): void {
    for (const hint of [...this.older.hints.splice(0), ...this.newer.hints.splice(0)]) {
      this.release(hint, this.isClaimed(hint));
    }
  }

  private age(): void {
    if (this.isAging || this.life.ended) return;
    this.isAging = true;
    void this.life.pause(WAIT_MS).then(() => {
      const hints: Hint[] = [];
      for (const hint of this.older.hints) this.release(hint, this.isClaimed(hint));
      for (const hint of this.newer.hints) {
        if (this.isClaimed(hint)) this.release(hint, true);
        else hints.push(hint);
      }
      this.older = { hints, claims: this.newer.claims };
      this.newer = { hints: [], claims: new Map() };
      this.isAging = false;
      if (hints.length > 0 || this.older.claims.size > 0) this.age();
    });
  }

  private isClaimed({ key, type, expiredSince = Infinity, isQueued }: Hint): boolean {
    const time = this.newer.claims.get(key) ?? this.older.claims.get(key) ?? -Infinity;
    return time >= expiredSince && type === 'expired' && !isQueued;
  }
}
