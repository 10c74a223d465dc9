import {
  asKeyspaceError,
  hasCode,
  isTransient,
  KeyspaceError,
  refusesWrites,
  show,
} from '../../core/errors.js';
import type { Lifetime } from '../../core/lifetime.js';
import { Signal } from '../../core/signal.js';
import type { SetProblems, Status } from '../../core/status.js';
import type { RedisStore } from '../redis-store/redis-store.js';
import type { Upkeep } from '../redis-store/upkeep.js';

const BEAT_MS = 5000;
const RETRY_MS = 250;

export interface HeartbeatEvents {
  /** This app's groups are registered, on servers that are fit for them. Once. */
  ready(): void;
  beat(): void;
}

/** Every few seconds: checks the servers, registers this app's groups, looks for neglected ones. */
export class Heartbeat {
  private isRunning = false;
  private hasRegistered = false;
  private readonly upkeep: Upkeep;
  private readonly setDown: SetProblems;
  private readonly setDegraded: SetProblems;
  private neglected: string[] = [];
  private epoch: { id: string | undefined; seenAt: number } | undefined;
  private isHurried = false;
  private readonly hurried = new Signal();

  constructor(
    private readonly store: RedisStore,
    private readonly status: Status,
    private readonly hasOwn: boolean,
    private readonly life: Lifetime,
    private readonly events: HeartbeatEvents,
  ) {
    this.upkeep = store.upkeep;
    this.setDown = status.source('down');
    this.setDegraded = status.source('degraded');
  }

  /** The groups, of any app, that have due work and no worker. */
  get unattended(): string[] {
    return this.neglected;
  }

  /** Something may have been lost or changed: look again now, and at every bucket. */
  hurry(): void {
    this.upkeep.sweepSoon();
    this.isHurried = true;
    this.hurried.notify();
  }

  /** A second call does nothing. */
  async run(): Promise<void> {
    if (this.isRunning) return;
    this.isRunning = true;
    if (this.hasOwn)
      this.setDown(new KeyspaceError('UNAVAILABLE', 'The durable groups are not registered yet'));
    while (!this.life.ended) {
      let wait = BEAT_MS;
      this.isHurried = false;
      try {
        await this.beat();
        this.report();
      } catch (error) {
        // An app that uses no durable group need not be allowed to see the ledger.
        const isUser = this.hasOwn || this.upkeep.hasGroups;
        if (!isUser && hasCode(error, 'REFUSED')) return;
        if (isUser) this.report(asKeyspaceError(error));
        if (isUser && isTransient(error)) wait = RETRY_MS;
      }
      if (!this.isHurried) await this.hurried.wait(this.life, wait);
    }
  }

  private report(failure?: KeyspaceError): void {
    const isFatal =
      (this.hasOwn && (!this.hasRegistered || !!this.upkeep.refusal)) ||
      (!!failure && refusesWrites(failure) && this.status.nodes.length === 1);
    const unattended = this.neglected.map(
      (group) => `The group ${show(group)} has due work and no worker`,
    );
    this.setDown(isFatal ? failure : undefined);
    this.setDegraded(isFatal ? undefined : failure, ...unattended);
    this.store.reportProblems();
  }

  private async beat(): Promise<void> {
    const { upkeep, events } = this;
    await upkeep.inspect();
    if (this.hasOwn) await this.register();
    if (!this.hasOwn && !upkeep.hasGroups) return void (this.neglected = []);
    upkeep.sweepIfDue(this.life);
    events.beat();
    this.neglected = await upkeep.findUnattended();
  }

  private async register(): Promise<void> {
    const { upkeep, events } = this;
    if (!this.hasRegistered) await upkeep.checkServers(0);
    if (this.life.ended) return;
    const seenAt = Date.now();
    await upkeep.announce();
    if (this.epoch && this.epoch.id !== upkeep.epoch)
      this.status.gaps.missed('flush', this.epoch.seenAt);
    this.epoch = { id: upkeep.epoch, seenAt };
    if (this.hasRegistered) return;
    await upkeep.propagated();
    this.hasRegistered = true;
    events.ready();
    this.report();
  }
}
