import type { DurableHandler } from '../../core/durable.js';
import {
  asKeyspaceError,
  hasCode,
  ignoreOutage,
  isReply,
  isTransient,
  KeyspaceError,
  refusesWrites,
  show,
} from '../../core/errors.js';
import type { Lifetime } from '../../core/lifetime.js';
import type { SetProblems } from '../../core/status.js';
import { timings } from '../../core/timings.js';
import type { Ledger } from './ledger.js';
import { checkLayout } from './migration/layout.js';
import type { Migration } from './migration/migration.js';
import { checkPermissions } from './permissions.js';
import { UNMATCHED } from './records.js';
import { storageWarnings } from './servers.js';
import { findUnattended } from './stats.js';
import { steer } from './steering.js';

export interface RegistrationSettings {
  /** The app's durable handlers: the same array until one is added. */
  handlers(): readonly DurableHandler[];
  /** Whether this process works for its groups. */
  isWorker: boolean;
  /** If not, a ledger of the old format is refused. */
  mayMigrate: boolean;
}

export interface RegistrationEvents {
  /** This app's groups are registered, on servers that are fit for them. Once. */
  ready(): void;
  beat(): void;
}

/** This app's place in the ledger. It registers the groups, and keeps saying that their worker is alive. */
export class Registration {
  /** The groups, of any app, that have due work and no worker. */
  unattended: string[] = [];
  private own: readonly DurableHandler[] = [];
  private isChecked = false;
  private isLaidOut = false;
  private isReady = false;
  private epoch: { id: string | undefined; seenAt: number } | undefined;
  private lastJoined: string[] = [];
  /** Ending it brings the next beat forward. */
  private untilNextBeat: Lifetime | undefined;
  /** What background work has last failed with, since the last beat and before that. */
  private failures: { recent?: KeyspaceError; earlier?: KeyspaceError } = {};
  private readonly setFailure: SetProblems;
  private readonly setDown: SetProblems;
  private readonly setDegraded: SetProblems;

  constructor(
    private readonly ledger: Ledger,
    private readonly migration: Migration,
    private readonly settings: RegistrationSettings,
  ) {
    this.setFailure = ledger.status.source('degraded');
    this.setDown = ledger.status.source('down');
    this.setDegraded = ledger.status.source('degraded');
  }

  /** Whether writes can go by the last reading of the registry. */
  get isPrepared(): boolean {
    const { registry } = this.ledger;
    this.takeOwn();
    return this.isChecked && registry.isKnown && registry.hasOwn;
  }

  /** Makes sure that the servers are fit for the ledger, and that it has this app's groups. */
  async prepare(timeoutMs: number): Promise<void> {
    const { ledger } = this;
    const { registry, topology, servers } = ledger;
    this.takeOwn();
    await registry.refresh(timeoutMs);
    if (!this.isChecked) {
      // A primary that is out of reach just now is no reason to refuse keys of the others.
      if (topology.primaries.some((primary) => !servers.factsOf(primary))) await this.askServers();
      const [problem] = this.serverProblems();
      if (problem) throw problem;
      await Promise.all([checkPermissions(ledger, timeoutMs), this.checkLayout()]);
    }
    // The old release is shut out only by an instance that can take its place.
    registry.checkOwn();
    await (this.settings.mayMigrate ? this.migration.open(timeoutMs) : this.migration.ended(0));
    if (!registry.hasOwn) await this.announce(timeoutMs);
    if (!this.isChecked) await ledger.budget.review(this.isWorking).catch(() => undefined);
    this.isChecked = true;
  }

  /** Throws if the ledger was moved or renamed. A primary that is out of reach is not waited for. */
  async checkLayout(): Promise<void> {
    if (this.isLaidOut) return;
    const checked = checkLayout(this.ledger).catch(ignoreOutage);
    const { life, primaries } = this.ledger.topology;
    await (primaries.some(({ problem }) => problem)
      ? life.within(timings.patience, checked)
      : checked);
    this.isLaidOut = true;
  }

  /**
   * Shows a failure of background work for a beat or two. A lost link is reported elsewhere, and a
   * slot that is half moved only once that has lasted.
   */
  noteFailure(cause: unknown): void {
    const error = asKeyspaceError(cause);
    const isMoving = isReply(error, 'TRYAGAIN', 'ASK');
    if (isTransient(error) && !isMoving) return;
    this.failures.recent = error;
    if (!isMoving) this.setFailure(error);
    else if (this.failures.earlier)
      this.setFailure('Durable work waits for a slot that is half moved');
  }

  /** The ledger may have been lost or changed, so the next beat comes now. */
  hurry(): void {
    this.untilNextBeat?.end();
  }

  /** A second call does nothing. */
  async run(life: Lifetime, events: RegistrationEvents): Promise<void> {
    if (this.untilNextBeat) return;
    const hasOwn = this.takeOwn().length > 0;
    if (hasOwn)
      this.setDown(new KeyspaceError('UNAVAILABLE', 'The durable groups are not registered yet'));
    while (!life.ended) {
      const wait = (this.untilNextBeat = life.child());
      const failure = await this.beat(life, events).then(() => undefined, asKeyspaceError);
      // An app that uses no durable group need not be allowed to see the ledger.
      const isUser = hasOwn || this.ledger.registry.definitions.groups.length > 0;
      if (!isUser && hasCode(failure, 'REFUSED')) return;
      this.report(isUser ? failure : undefined);
      if (!this.failures.recent) this.setFailure();
      this.failures = { earlier: this.failures.recent };
      await wait.pause(isUser && isTransient(failure) ? timings.retry : timings.check);
      wait.end();
    }
  }

  private get isWorking(): boolean {
    return this.settings.isWorker && this.own.length > 0;
  }

  private async beat(life: Lifetime, events: RegistrationEvents): Promise<void> {
    const { registry, buckets, budget } = this.ledger;
    await registry.read(0);
    if (this.own.length === 0 && registry.definitions.groups.length === 0)
      return void (this.unattended = []);
    await this.askServers();
    if (this.own.length > 0 && !life.ended) await this.register(events);
    buckets.surveyReplicas();
    budget.review(this.isWorking).catch((error: unknown) => this.ledger.failed(error));
    events.beat();
    this.unattended = await findUnattended(this.ledger);
  }

  private async register(events: RegistrationEvents): Promise<void> {
    const { registry, index, status, topology, servers } = this.ledger;
    const facts = topology.primaries.flatMap((primary) => servers.factsOf(primary) ?? []);
    for (const warning of facts.flatMap(storageWarnings)) status.warnOnce(warning);
    const seenAt = Date.now();
    const hadOwn = registry.hasOwn;
    await this.prepare(0);
    if (this.settings.isWorker && hadOwn) await this.announce(0);
    await index.prepare();
    if (this.epoch && this.epoch.id !== registry.epoch)
      status.gaps.missed('flush', this.epoch.seenAt);
    this.epoch = { id: registry.epoch, seenAt };
    if (this.isReady) return;
    await registry.propagated();
    this.isReady = true;
    events.ready();
    this.report();
  }

  private async announce(timeoutMs: number): Promise<void> {
    const { ledger } = this;
    const joined = await ledger.registry.announce(timeoutMs);
    // Twice, since another instance may be giving a key up at this very moment.
    for (const group of new Set([...joined, ...this.lastJoined])) {
      if (ledger.registry.definitions.all.filter((each) => each.group === group).length === 1)
        continue;
      // A pattern that had gone may be back.
      this.migration
        .ended(Infinity)
        .then(() => steer(ledger, group, 'run', UNMATCHED))
        .catch((error: unknown) => ledger.failed(error));
    }
    this.lastJoined = joined;
  }

  private report(failure?: KeyspaceError): void {
    const { registry, topology } = this.ledger;
    const cannotWork = this.own.length > 0 && (!this.isReady || !!registry.refusal);
    const isDown = cannotWork || (refusesWrites(failure) && topology.primaries.length === 1);
    const unattended = this.unattended.map(
      (group) => `The group ${show(group)} has due work and no worker`,
    );
    this.setDown(isDown ? failure : undefined);
    this.setDegraded(isDown ? undefined : failure, ...this.serverProblems(), ...unattended);
  }

  private serverProblems(): KeyspaceError[] {
    const { topology, servers } = this.ledger;
    return topology.primaries.flatMap((primary) => servers.problemOf(primary) ?? []);
  }

  private takeOwn(): readonly DurableHandler[] {
    const own = this.settings.handlers();
    if (own !== this.own) this.ledger.registry.setOwn(own, this.settings.isWorker);
    return (this.own = own);
  }

  private async askServers(): Promise<void> {
    const { topology, servers } = this.ledger;
    const asked = topology.primaries.map(
      async (primary) =>
        primary.connection && servers.ask(primary, primary.connection).catch(ignoreOutage),
    );
    await topology.life.within(timings.patience, Promise.all(asked));
  }
}
