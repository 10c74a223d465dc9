import { ignoreRefusal } from '../core/errors.js';
import type { Connection } from './connection.js';

/** A server's clock, followed on the monotonic clock of this process. It errs on the slow side. */
export class Clock {
  /** The shortest round trip seen, in milliseconds. */
  roundTrip = Infinity;
  private offset = -Infinity;
  private highestOffset = Infinity;

  /** The server's time at a moment of `performance.now()`. */
  at(moment: number): number {
    return moment + this.offset;
  }

  /** As `at`, but it errs on the fast side. */
  latest(moment = performance.now()): number {
    return moment + this.highestOffset;
  }

  now(): number {
    return this.at(performance.now());
  }

  /** Returns the server's time as the command ran. Where `TIME` is refused, ours stands in. */
  async read(connection: Connection): Promise<number> {
    const sentAt = performance.now();
    const reply = await connection.send<[string, string]>('time').catch(ignoreRefusal);
    const receivedAt = performance.now();
    const time = reply
      ? Number(reply[0]) * 1000 + Number(reply[1]) / 1000
      : performance.timeOrigin + sentAt;
    // The reply bounds the offset on both sides, so a slow one cannot spoil a good estimate.
    const [lowest, highest] = [time - receivedAt, time - sentAt];
    this.offset = this.offset > highest ? lowest : Math.max(this.offset, lowest);
    this.highestOffset =
      this.highestOffset < lowest ? highest : Math.min(this.highestOffset, highest);
    this.roundTrip = Math.min(this.roundTrip, receivedAt - sentAt);
    return time;
  }
}
