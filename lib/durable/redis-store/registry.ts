import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { CachedCheck } from '../../core/cached-check.js';
import type { DurableHandler } from '../../core/durable.js';
import { KeyspaceError, show } from '../../core/errors.js';
import type { SetProblems } from '../../core/status.js';
import type { Connection } from '../../redis/connection.js';
import type { Topology } from '../../redis/topology.js';
import { pauseProblem } from '../group-errors.js';
import { type Definition, definitionOf, Definitions } from '../groups/definitions.js';
import type { Buckets } from './buckets.js';
import type { Keys } from './keys.js';
import { ANNOUNCE, REVISE } from './scripts.js';

/** Add one, with a migration, whenever what docs/internals/ledger.md describes changes. */
const OLD_FORMATS = [1];
const FORMAT = 2;

/** Three missed announcements. */
const WORKER_ALIVE_MS = 15_000;

/**
 * On Cluster a write cannot check the registry, which lies in another slot. Writers rely on a
 * reading for this long, and whoever changes the groups waits twice as long before going on.
 */
const TRUSTED_MS = 20;
/** After this long without an answer, the other primaries are served by the last reading. */
const SILENCE_MS = 500;

/** A call starts only if a reading this recent has not shown its group paused. `pause()` waits as long. */
export const PAUSE_MS = 600;

type StoredGroup = Record<string, { retired: boolean; workers: Record<string, number> }>;

/** The groups that all apps have registered in Redis, as last read. */
export class Registry {
  definitions = new Definitions([]);
  /** Set while the ledger is of a later format, and must not be touched. */
  refusal: KeyspaceError | undefined;
  /** Whether the last reading had this app's groups as an announcement would leave them. */
  hasOwn = true;
  /** The slots that hold a part of a Cluster's index. */
  homes: number[] = [];
  private fields: Record<string, string | undefined> = {};
  private stored = new Map<string, StoredGroup>();
  private checkedAt = -Infinity;
  private own: Definition[] = [];
  private isWorker = false;
  private readonly workerId = randomUUID();
  private readonly renewal: CachedCheck;
  private readonly setDegraded: SetProblems;

  constructor(
    private readonly topology: Topology,
    private readonly keys: Keys,
    private readonly buckets: Buckets,
  ) {
    this.renewal = new CachedCheck(() => this.refresh(0), SILENCE_MS, topology.life);
    this.setDegraded = topology.status.source('degraded');
  }

  /** Changes when the registry was lost and made anew. */
  get epoch(): string | undefined {
    return this.fields.epoch;
  }

  get revision(): string | undefined {
    return this.fields.revision;
  }

  /** Whether the ledger has an earlier format, and its migration has not begun. */
  get isOutdated(): boolean {
    return OLD_FORMATS.includes(Number(this.fields.format));
  }

  get isMigrating(): boolean {
    return this.fields.migration !== undefined;
  }

  /** Whether the last reading found a registry that this release may use. */
  get isKnown(): boolean {
    return !!this.revision && !this.refusal && !this.isOutdated;
  }

  /** Whether a write can go by the last reading. Without Cluster its script checks the revision. */
  get isFresh(): boolean {
    return !this.topology.isCluster || performance.now() - this.checkedAt < TRUSTED_MS;
  }

  /** The server's time, on the primary that holds the registry. */
  now(): number {
    return this.topology.owner(this.keys.registrySlot)?.clock.now() ?? -Infinity;
  }

  /** This app's groups, and whether this process works for them. */
  setOwn(handlers: readonly DurableHandler[], isWorker: boolean): void {
    this.own = handlers.map(definitionOf);
    this.isWorker = isWorker;
    this.compareOwn();
  }

  /** Throws if this app's groups could not be registered. */
  checkOwn(): void {
    for (const own of this.own) checkKind(own, this.definitions);
  }

  beforeMsOf(group: string): number {
    return this.definitions.settingsOf(group).beforeMs;
  }

  isPaused(group: string): boolean {
    return this.fields[`paused:${group}`] !== undefined;
  }

  /** Whether `pause()` cannot have resolved for the group, as far as the registry can be asked. */
  mayStartCall(group: string, now: number): boolean {
    return !this.isPaused(group) && (now - this.checkedAt < PAUSE_MS || this.renewal.isFailing);
  }

  /** The workers that are alive: all of the group's, or those that have that definition. */
  countWorkers(group: string, definition?: Definition): number {
    return Object.entries(this.stored.get(group) ?? {})
      .filter(([json]) => !definition || json === encode(definition))
      .flatMap(([, { workers }]) => Object.values(workers))
      .filter((aliveUntil) => aliveUntil > this.now()).length;
  }

  async read(timeoutMs?: number): Promise<void> {
    const fields = await this.ask(timeoutMs, (connection) =>
      connection.send<Record<string, string | undefined>>('hgetall', [this.keys.registry]),
    );
    const format = Number(fields.format ?? FORMAT);
    this.refusal = [...OLD_FORMATS, FORMAT].includes(format) ? undefined : otherFormat(format);
    if (this.refusal) throw this.refusal;
    const isRevised = fields.revision !== this.revision;
    this.fields = fields;
    this.homes = this.named('index:').map(Number);
    this.stored = new Map(
      this.named('group:').map((group) => [group, JSON.parse(fields[`group:${group}`]!)]),
    );
    if (!isRevised) return;
    this.definitions = new Definitions([...this.stored].flatMap(decode));
    this.compareOwn();
  }

  /** Reads it only if its revision has changed. */
  async refresh(timeoutMs?: number): Promise<void> {
    const askedAt = performance.now();
    const revision = await this.get('revision', timeoutMs);
    if (!revision || revision !== this.revision || this.refusal) await this.read(timeoutMs);
    this.checkedAt = Math.max(this.checkedAt, askedAt);
  }

  /** Resolves when the last reading is at most that old, or is the best that can be had. */
  renew(maxAgeMs = 0): Promise<void> {
    return this.renewal.pass(maxAgeMs);
  }

  /** Resolves when every writer is bound to see what has been changed so far. */
  async propagated(): Promise<void> {
    // Jest's fake timers leave this module's timers alone, so an app's test can boot under them.
    if (this.topology.isCluster) await setTimeout(2 * TRUSTED_MS);
  }

  /**
   * Registers this app's groups, and says that their worker is alive if there is one. Gives the
   * groups that this worker has just joined.
   */
  async announce(timeoutMs?: number): Promise<string[]> {
    const args = [FORMAT, randomUUID(), this.workerId, this.isWorker ? WORKER_ALIVE_MS : 0];
    const groups = this.own.flatMap((own) => [own.group, encode(own)]);
    const joined = await this.ask(timeoutMs, (connection) =>
      ANNOUNCE.run(connection, [this.keys.registry], [...args, ...groups]),
    );
    await this.read(timeoutMs);
    return this.isWorker ? joined.map(String) : [];
  }

  /** Tells the other instances that this worker is gone. */
  async deregister(): Promise<void> {
    const wasWorking = this.isWorker && this.epoch && this.own.length > 0;
    this.isWorker = false;
    if (wasWorking) await this.announce(0);
  }

  async setPaused(group: string, isPaused: boolean): Promise<void> {
    await this.revise([[`paused:${group}`, isPaused ? '1' : '']]);
  }

  async addHome(slot: number): Promise<void> {
    await this.revise([[`index:${slot}`, '1']], 0);
  }

  /** Deletes what it has on the nodes and slots of a server from which it was copied. */
  async forgetNodes(): Promise<void> {
    const fields = Object.keys(this.fields).filter((field) => /^(index|heard):/.test(field));
    await this.revise(fields.map((field) => [field, '']));
  }

  /** Gives whether the group was registered. */
  async unregister(group: string): Promise<boolean> {
    const checkpoints = this.named(`heard:${group}/`).map((node) => `heard:${group}/${node}`);
    const fields = [`group:${group}`, `paused:${group}`, ...checkpoints];
    if (!fields.some((field) => field in this.fields)) return false;
    const deleted = await this.revise(fields.map((field) => [field, '']));
    await this.propagated();
    return deleted > 0;
  }

  /** What a group's watcher last noted about a node. An older note serves if need be: it proves less. */
  async readCheckpoint(group: string, node: string): Promise<string | null> {
    const field = `heard:${group}/${node}`;
    const asked = this.get(field, 0).catch(() => undefined);
    const checkpoint = await this.topology.life.within(SILENCE_MS, asked);
    return checkpoint === undefined ? (this.fields[field] ?? null) : checkpoint;
  }

  async saveCheckpoint(groups: string[], node: string, checkpoint: string): Promise<void> {
    const fields = groups.flatMap((group) => [`heard:${group}/${node}`, checkpoint]);
    await this.ask(0, (connection) => connection.send('hset', [this.keys.registry, ...fields]));
  }

  private async revise(fields: [string, string][], timeoutMs?: 0): Promise<number> {
    const { registry, registrySlot } = this.keys;
    const args = [randomUUID(), ...fields.flat()];
    const write = timeoutMs === 0 ? this.buckets.writing(0) : this.buckets.write;
    const deleted = await write(registrySlot, (to, sent) => REVISE.run(to, [registry], args, sent));
    await this.read(timeoutMs);
    return deleted;
  }

  private compareOwn(): void {
    const isInForce = (stored: Definition) => !(stored.isRetired && this.isWorker);
    const { all } = this.definitions;
    this.hasOwn = this.own.every((own) =>
      all.some((stored) => isSame(stored, own) && isInForce(stored)),
    );
    const paused = this.own.filter(({ group }) => this.isPaused(group));
    this.setDegraded(...paused.map(({ group }) => pauseProblem(group)));
  }

  private named(start: string): string[] {
    const fields = Object.keys(this.fields).filter((field) => field.startsWith(start));
    return fields.map((field) => field.slice(start.length));
  }

  private get(field: string, timeoutMs: number | undefined): Promise<string | null> {
    return this.ask(timeoutMs, (connection) =>
      connection.send('hget', [this.keys.registry, field]),
    );
  }

  private ask<Reply>(timeoutMs: number | undefined, send: (to: Connection) => Promise<Reply>) {
    return this.buckets.read(this.keys.registrySlot, send, timeoutMs);
  }
}

function encode({ patterns, value, watch, beforeMs }: Definition): string {
  return JSON.stringify({ patterns, value, watch, beforeMs: beforeMs || undefined });
}

function decode([group, stored]: [string, StoredGroup]): Definition[] {
  return Object.entries(stored).map(([json, { retired }]) => ({
    beforeMs: 0,
    ...(JSON.parse(json) as Pick<Definition, 'patterns' | 'value' | 'watch'>),
    group,
    isRetired: retired,
  }));
}

function isSame(a: Definition, b: Definition): boolean {
  return a.group === b.group && encode(a) === encode(b);
}

/** Workers for reminders would drop a group's expiries as too late, and others deliver its reminders. */
function checkKind(own: Definition, { all }: Definitions): void {
  const kindOf = ({ beforeMs }: Definition) => (beforeMs > 0 ? 'reminders' : 'expiries');
  const other = all.find((each) => each.group === own.group && kindOf(each) !== kindOf(own));
  if (!other) return;
  throw new KeyspaceError(
    'MISCONFIGURED',
    `The group ${show(own.group)} is registered for ${kindOf(other)}, and this app has it for ` +
      `${kindOf(own)}. Give the handler another group, or remove that one first`,
  );
}

function otherFormat(format: number): KeyspaceError {
  return new KeyspaceError(
    'MISCONFIGURED',
    `The ledger in Redis has format ${format}, and this release knows only ${FORMAT}. ` +
      'Upgrade nestjs-keyspace-notifications; the ledger was left untouched',
  );
}
