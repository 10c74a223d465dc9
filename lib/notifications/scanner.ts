import { performance } from 'node:perf_hooks';
import type { Bytes } from '../core/bytes.js';
import { ignoreRefusal, isTransient } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Namespace } from '../core/namespace.js';
import type { Pattern } from '../core/pattern.js';
import { timings } from '../core/timings.js';
import type { Clock } from '../redis/clock.js';
import type { Connection } from '../redis/connection.js';
import { CONTROL_CHANNEL } from './channels.js';
import { ScanPass } from './scan-pass.js';

/** Shares of the server's time, for all instances of all apps together. */
export const FIRST_SCAN = 0.24;
export const REPEATED_SCAN = 0.01;
/** What instances that do not lead get of `FIRST_SCAN`, while no leader is using it. */
const FOLLOWERS_SCAN = 0.1;

/** A leader subscribes to it while it scans, only so that the others can count it. */
const SCANNING_CHANNEL = `${CONTROL_CHANNEL}:scanning`;

/** About what a full page costs the server. A round trip timed in a stall must not hide that. */
const PAGE_MS = 0.5;
/** A slower step tells of a stall in this process, not of work for the server. */
const MAX_STEP_MS = 20;
const SURVEY_MS = 250;

export interface ScanPace {
  connection: Connection;
  share: number;
  life: Lifetime;
}

/** Paces the background work on one primary. */
export class Scanner {
  /** Per share, the server's time that is used and not yet made up for by resting. */
  private readonly debts = new Map<number, { ms: number; at: number }>();
  private readonly passes = new Set<{ pace: ScanPace; pass: ScanPass }>();
  /** The subscribed connection, while this instance scans on behalf of the others. */
  private leading: Connection | undefined;
  private announcedOn: Connection | undefined;
  private firstScans = 0;
  private instances = 1;
  private scanningLeaders = 0;
  private canCount = true;
  private surveyedAt = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** For as long as `term` lasts, this instance need not share `FIRST_SCAN` with its peers. */
  lead(subscriber: Connection, term: Lifetime): void {
    this.leading = subscriber;
    this.announce();
    term.onEnd(() => {
      if (this.leading === subscriber) this.leading = undefined;
      this.announce();
    });
  }

  /** Visits, in pages, the app's keys that begin as one of the patterns does, and maybe others. */
  scan(
    pace: ScanPace,
    namespace: Namespace,
    patterns: readonly Pattern[],
    visit: (keys: Bytes[]) => Promise<void>,
  ): Promise<void> {
    const visitor = {
      prefixes: patterns.map(({ prefix }) => namespace.toServer(prefix)),
      visit: async (keys: Bytes[]) => visit(keys.flatMap((key) => namespace.toApp(key) ?? [])),
    };
    return this.passFor(pace).join(visitor, pace.life);
  }

  /** Runs `step` until it returns false, and again after a passing failure. */
  async repeat({ connection, share, life }: ScanPace, step: () => Promise<boolean>): Promise<void> {
    const firstScans = share === FIRST_SCAN ? 1 : 0;
    this.firstScans += firstScans;
    this.announce();
    try {
      for (let more = true; more && !life.ended;) {
        more = await this.takeStep({ connection, share, life }, step).catch(async (error) => {
          if (!isTransient(error)) throw error;
          await life.pause(timings.retry);
          return true;
        });
      }
    } finally {
      this.firstScans -= firstScans;
      this.announce();
    }
  }

  private passFor({ connection, share }: ScanPace): ScanPass {
    for (const { pace, pass } of this.passes) {
      if (pace.connection === connection && pace.share === share && pass.isJoinable) return pass;
    }
    const pass = new ScanPass(connection);
    const running = { pace: { connection, share, life: pass.life }, pass };
    this.passes.add(running);
    pass.life.onEnd(() => this.passes.delete(running));
    this.repeat(running.pace, () => pass.step()).catch((error: unknown) => pass.fail(error));
    return pass;
  }

  /** Rests instead, if it is too early. A rest is short, since the rate can change. */
  private async takeStep(pace: ScanPace, step: () => Promise<boolean>): Promise<boolean> {
    const { connection, share, life } = pace;
    await this.survey(connection);
    const restMs = this.owe(share, 0) / this.rateOf(share);
    if (restMs >= 1) await life.pause(Math.min(restMs, SURVEY_MS));
    if (restMs > SURVEY_MS || life.ended) return true;
    const startedAt = performance.now();
    const loop = performance.eventLoopUtilization();
    this.owe(share, 0);
    const more = await step();
    // The server may work while this process does, and the app needs time too, so half counts.
    const ownMs = performance.eventLoopUtilization(loop).active / 2;
    const busy = performance.now() - startedAt - this.clock.roundTrip - ownMs;
    this.owe(share, Math.min(Math.max(busy, more ? PAGE_MS : 0), MAX_STEP_MS));
    return more;
  }

  /** Adds work to a share's debt, takes off what time has paid, and returns the rest. */
  private owe(share: number, workMs: number): number {
    const now = performance.now();
    const debt = this.debts.get(share) ?? { ms: 0, at: now };
    const ms = Math.max(0, debt.ms + workMs - (now - debt.at) * this.rateOf(share));
    this.debts.set(share, { ms, at: now });
    return ms;
  }

  /** This instance's part of a share. */
  private rateOf(share: number): number {
    if (share !== FIRST_SCAN) return share / this.instances;
    if (this.leading) return FIRST_SCAN / Math.max(1, this.scanningLeaders);
    return (this.scanningLeaders > 0 ? REPEATED_SCAN : FOLLOWERS_SCAN) / this.instances;
  }

  private announce(): void {
    const wanted = this.firstScans > 0 ? this.leading : undefined;
    if (wanted === this.announcedOn) return;
    // Without it the count is too low, which is no reason to stop.
    this.announcedOn?.send('unsubscribe', [SCANNING_CHANNEL]).catch(() => undefined);
    wanted?.send('subscribe', [SCANNING_CHANNEL]).catch(() => undefined);
    this.announcedOn = wanted;
  }

  /** Renews what the pace rests on: the round trip, and who else may be scanning. */
  private async survey(connection: Connection): Promise<void> {
    if (performance.now() - this.surveyedAt < SURVEY_MS) return;
    await Promise.all([this.clock.read(connection), this.count(connection)]);
    this.surveyedAt = performance.now();
  }

  private async count(connection: Connection): Promise<void> {
    if (!this.canCount) return;
    const channels = [CONTROL_CHANNEL, SCANNING_CHANNEL];
    const reply = await connection
      .send<[string, number, string, number]>('pubsub', ['numsub', ...channels])
      .catch(ignoreRefusal);
    this.canCount = reply !== undefined;
    this.instances = Math.max(1, reply?.[1] ?? 1);
    this.scanningLeaders = reply?.[3] ?? 0;
  }
}
