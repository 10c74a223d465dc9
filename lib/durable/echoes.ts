import type { Bytes } from '../core/bytes.js';
import type { Lifetime } from '../core/lifetime.js';

const ECHO_EVENTS = ['set', 'expire'];
/** Forgetting is always safe: it only costs a read. */
const KEPT_MS = 100;

/**
 * Counts the events that this process's own `set()` calls will cause, since those need no reading.
 * If another client's events are taken for them, ours are left over and prompt the read.
 */
export class Echoes {
  private readonly counts = new Map<Bytes, number>();
  private willForget = false;

  constructor(private readonly life: Lifetime) {}

  expect(key: Bytes): void {
    this.counts.set(key, (this.counts.get(key) ?? 0) + ECHO_EVENTS.length);
    if (this.willForget) return;
    this.willForget = true;
    void this.life.pause(KEPT_MS).then(() => {
      this.willForget = false;
      this.forget();
    });
  }

  /** Whether the event was expected. */
  take(type: string, key: Bytes): boolean {
    const count = ECHO_EVENTS.includes(type) && this.counts.get(key);
    if (!count) return false;
    if (count > 1) this.counts.set(key, count - 1);
    else this.counts.delete(key);
    return true;
  }

  forget(): void {
    this.counts.clear();
  }
}
