import type { Bytes } from '../../core/bytes.js';
import type { KeyWrite } from '../../core/durable.js';
import type { Lifetime } from '../../core/lifetime.js';

const KEPT_MS = 250;

/** A key's counts share one number, with ten bits for each type of event. */
const UNITS: Record<string, number | undefined> = { set: 1, expire: 2 ** 10, del: 2 ** 20 };
const [SET, EXPIRE, DEL] = Object.values(UNITS) as number[];
const CAUSED = { set: SET + EXPIRE, setIfAbsent: 0, expire: EXPIRE, extend: EXPIRE, cancel: DEL };

/**
 * Counts the events that this process's own writes will cause, since those need no reading. If
 * another client's events are taken for them, ours are left over and prompt the reading. So a
 * write that causes none has to be withdrawn. If ours are lost, the key is read when they are given up.
 */
export class Echoes {
  private readonly counts = new Map<Bytes, number>();
  private isAging = false;

  constructor(
    private readonly life: Lifetime,
    private readonly missed: (key: Bytes) => void,
  ) {}

  expect({ key, action }: KeyWrite): void {
    const counts = this.counts.get(key) ?? 0;
    const isFull = (unit: number) => Math.floor(counts / unit) % 2 ** 10 === 2 ** 10 - 1;
    if (CAUSED[action] === 0 || (counts > 0 && (isFull(SET) || isFull(EXPIRE)))) return;
    this.counts.set(key, counts + CAUSED[action]);
    if (!this.isAging) void this.age();
  }

  withdraw({ key, action }: KeyWrite): void {
    if (CAUSED[action] === 0) return;
    this.counts.delete(key);
    this.missed(key);
  }

  /** Whether the event was expected. If not, the key is not as the write took it to be. */
  take(type: string, key: Bytes): boolean {
    const unit = UNITS[type];
    const counts = this.counts.get(key);
    if (!counts) return false;
    const isExpected = !!unit && Math.floor(counts / unit) % 2 ** 10 > 0;
    if (isExpected && counts > unit) this.counts.set(key, counts - unit);
    else this.counts.delete(key);
    return isExpected;
  }

  giveUp(keys = [...this.counts.keys()]): void {
    for (const key of keys) if (this.counts.delete(key)) this.missed(key);
  }

  /** Only what has waited for a whole period is given up, not what is just on its way. */
  private async age(): Promise<void> {
    this.isAging = true;
    while (this.counts.size > 0 && !this.life.ended) {
      const keys = [...this.counts.keys()];
      await this.life.pause(KEPT_MS);
      this.giveUp(keys);
    }
    this.isAging = false;
  }
}
