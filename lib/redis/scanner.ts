import { type Bytes, toArgument, toBytes } from '../core/bytes.js';
import { CONTROL_CHANNEL } from '../core/channels.js';
import { ignoreRefusal, isTransient } from '../core/errors.js';
import { coveringGlob } from '../core/globs.js';
import type { Namespace } from '../core/namespace.js';
import type { Pattern } from '../core/pattern.js';
import type { Clock } from './clock.js';
import type { Connection } from './connection.js';
import type { Lifetime } from '../core/lifetime.js';

/** Shares of the server's time, for all instances together. */
export const FIRST_SCAN = 0.1;
export const REPEATED_SCAN = 0.01;

const PAGE_SIZE = 1000;
/** About what a full page costs the server. A round trip timed in a stall must not hide that. */
const PAGE_MS = 0.5;
/** A slower step tells of a stall in this process, not of work for the server. */
const MAX_STEP_MS = 20;
const SURVEY_MS = 250;
const RETRY_MS = 250;

export interface Pace {
  connection: Connection;
  share: number;
  life: Lifetime;
}

/** Paces the background work on one primary. */
export class Scanner {
  /** Per share, when the next step may begin. Scans that run together draw on one allowance. */
  private readonly nextStepAt = new Map<number, number>();
  private instances = 1;
  private canCount = true;
  private surveyedAt = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** Visits, in pages, the app's keys that begin as one of the patterns does. */
  async scan(
    pace: Pace,
    namespace: Namespace,
    patterns: readonly Pattern[],
    visit: (keys: Bytes[]) => Promise<void>,
  ): Promise<void> {
    const glob = coveringGlob(patterns.map(({ prefix }) => namespace.toServer(prefix)));
    let cursor = '0';
    await this.repeat(pace, async () => {
      const args = [cursor, 'match', toArgument(glob), 'count', PAGE_SIZE];
      const [next, keys] = await pace.connection.sendForBuffers<[Buffer, Buffer[]]>('scan', args);
      await visit(keys.flatMap((key) => namespace.toApp(toBytes(key)) ?? []));
      cursor = next.toString();
      return cursor !== '0';
    });
  }

  /** Runs `step` until it returns false, and again after a passing failure. */
  async repeat({ connection, share, life }: Pace, step: () => Promise<boolean>): Promise<void> {
    for (let more = true; more && !life.ended;) {
      try {
        await this.survey(connection);
        const wait = (this.nextStepAt.get(share) ?? 0) - performance.now();
        if (wait >= 1) await life.pause(wait);
        if (life.ended) return;
        const startedAt = performance.now();
        more = await step();
        const busy = performance.now() - startedAt - this.clock.roundTrip;
        const work = Math.min(Math.max(busy, more ? PAGE_MS : 0), MAX_STEP_MS);
        const cost = (work * this.instances) / share;
        this.nextStepAt.set(share, Math.max(this.nextStepAt.get(share) ?? 0, startedAt) + cost);
      } catch (error) {
        if (!isTransient(error)) throw error;
        await life.pause(RETRY_MS);
      }
    }
  }

  /** Renews what the pace rests on: the round trip, and the number of instances. */
  private async survey(connection: Connection): Promise<void> {
    if (performance.now() - this.surveyedAt < SURVEY_MS) return;
    await Promise.all([this.clock.read(connection), this.countInstances(connection)]);
    this.surveyedAt = performance.now();
  }

  private async countInstances(connection: Connection): Promise<void> {
    if (!this.canCount) return;
    const reply = await connection
      .send<[string, number]>('pubsub', ['numsub', CONTROL_CHANNEL])
      .catch(ignoreRefusal);
    this.canCount = reply !== undefined;
    this.instances = Math.max(1, reply?.[1] ?? 1);
  }
}
