import { randomUUID } from 'node:crypto';
import { type Bytes, toArgument } from '../core/bytes.js';
import type { DurableHandler } from '../core/durable.js';
import { KeyspaceError } from '../core/errors.js';
import { PatternIndex } from '../core/pattern-index.js';
import { Pattern } from '../core/pattern.js';
import type { Connection } from '../redis/connection.js';
import type { Topology } from '../redis/topology.js';
import type { Layout } from './layout.js';
import { ANNOUNCE, FORMAT, UNREGISTER } from './scripts/registry.js';

/** Three missed announcements. */
const WORKER_ALIVE_MS = 15_000;

/** Writers rely on a reading for this long, so a change of the groups waits twice that. */
const TRUSTED_MS = 20;

interface Definition {
  patterns: string[];
  value: boolean;
  watch: boolean;
}

type StoredGroup = Record<string, { retired: boolean; workers: Record<string, number> }>;

/** One definition of a group. A rolling deploy has two. */
export interface GroupVersion extends Definition {
  group: string;
  key: string;
  isRetired: boolean;
}

/** The groups that all apps have registered in Redis, as last read. */
export class Registry {
  /** This app's groups. */
  own: readonly DurableHandler[] = [];
  versions = new Map<string, GroupVersion[]>();
  /** Changes when the registry was lost and made anew. */
  epoch: string | undefined;
  /** Set while the ledger is of a later format, and must not be touched. */
  refusal: KeyspaceError | undefined;
  private stored = new Map<string, StoredGroup>();
  private revision: string | undefined;
  private checkedAt = -Infinity;
  private index = new PatternIndex<GroupVersion>();
  private readonly joined: string[] = [];
  private readonly workerId = randomUUID();
  private readonly key: string | Buffer;

  constructor(
    private readonly topology: Topology,
    private readonly layout: Layout,
    /** Whether this process works for its groups. */
    public isWorker: boolean,
  ) {
    this.key = toArgument(layout.registry);
  }

  /** The server's time, on the primary that holds the registry. */
  now(): number {
    return this.topology.owner(this.layout.registrySlot)?.clock.now() ?? -Infinity;
  }

  matching(key: Bytes): GroupVersion[] {
    return this.index.find(key).map(({ target }) => target);
  }

  hasWorker({ group, key }: GroupVersion): boolean {
    const workers = this.stored.get(group)?.[key]?.workers ?? {};
    return Object.values(workers).some((aliveUntil) => aliveUntil > this.now());
  }

  isAttended(group: string): boolean {
    return this.versions.get(group)?.some((version) => this.hasWorker(version)) ?? false;
  }

  /** Whether a definition of the group that is still in force has the option on. */
  wants(group: string, option: 'value' | 'watch'): boolean {
    // A worker's own counts even while a flush has left the registry empty.
    if (this.isWorker && this.own.some((own) => own.group === group && own[option])) return true;
    return this.versions.get(group)?.some((v) => !v.isRetired && v[option]) ?? false;
  }

  /** Makes sure, in one short round trip at most as a rule, that no group is overlooked. */
  async refresh(patienceMs: number): Promise<void> {
    const askedAt = performance.now();
    if (askedAt - this.checkedAt < TRUSTED_MS && this.revision && !this.refusal) return;
    const revision = await this.run(patienceMs, (connection) =>
      connection.send<string | null>('hget', [this.key, 'revision']),
    );
    if (!revision || revision !== this.revision || this.refusal) await this.read(patienceMs);
    this.checkedAt = askedAt;
  }

  /** Resolves when every writer is bound to see what has been changed so far. */
  propagated(): Promise<void> {
    return this.topology.life.pause(2 * TRUSTED_MS);
  }

  /** Announces this app's groups, unless the last read found them as that would leave them. */
  async register(patienceMs: number): Promise<void> {
    const isRegistered = (own: DurableHandler) => {
      const stored = this.stored.get(own.group)?.[definitionOf(own)];
      return stored && !(stored.retired && this.isWorker);
    };
    if (!this.own.every(isRegistered)) await this.announce(patienceMs);
  }

  /** Registers this app's groups, and says that their worker is alive if there is one. */
  async announce(patienceMs: number): Promise<void> {
    const args = [randomUUID(), this.workerId, this.isWorker ? WORKER_ALIVE_MS : 0];
    const groups = this.own.flatMap((handler) => [handler.group, definitionOf(handler)]);
    const joined = await this.run(patienceMs, (connection) =>
      ANNOUNCE.run(connection, [this.key], [...args, ...groups]),
    );
    if (this.isWorker) this.joined.push(...joined.map(String));
    await this.read(patienceMs);
  }

  /** The groups that this worker has joined, or rejoined, since the last call. */
  takeJoined(): string[] {
    return this.joined.splice(0);
  }

  async unregister(group: string, patienceMs: number): Promise<boolean> {
    const keys = [this.key, toArgument(this.layout.index(group))];
    const removed = await this.run(patienceMs, (connection) =>
      UNREGISTER.run(connection, keys, [randomUUID(), group]),
    );
    await this.propagated();
    return removed === 1;
  }

  async read(patienceMs: number): Promise<void> {
    const fields = await this.run(patienceMs, (connection) =>
      connection.send<Record<string, string | undefined>>('hgetall', [this.key]),
    );
    this.refusal = Number(fields.format) > FORMAT ? newerFormat(fields.format!) : undefined;
    if (this.refusal) throw this.refusal;
    const groups = Object.entries(fields).filter(([field]) => field.startsWith('group:'));
    this.stored = new Map(
      groups.map(([field, json]) => [field.slice('group:'.length), JSON.parse(json!)]),
    );
    this.epoch = fields.epoch;
    if (fields.revision !== this.revision) this.rebuild();
    this.revision = fields.revision;
  }

  private rebuild(): void {
    this.versions = new Map();
    this.index = new PatternIndex();
    for (const [group, stored] of this.stored) {
      const versions = Object.entries(stored).map(([key, { retired }]) => {
        return { ...(JSON.parse(key) as Definition), group, key, isRetired: retired };
      });
      this.versions.set(group, versions);
      for (const version of versions) {
        const patterns = version.patterns.map((source) => new Pattern(source));
        this.index.add(patterns, version);
      }
    }
  }

  private run<Reply>(patienceMs: number, commands: (connection: Connection) => Promise<Reply>) {
    return this.topology.runRepeatable(this.layout.registrySlot, patienceMs, commands);
  }
}

function definitionOf({ patterns, value, watch }: DurableHandler): string {
  return JSON.stringify({ patterns: patterns.map(({ source }) => source), value, watch });
}

function newerFormat(format: string): KeyspaceError {
  return new KeyspaceError(
    'MISCONFIGURED',
    `The ledger in Redis has format ${format}, and this release knows only ${FORMAT}. ` +
      'Upgrade nestjs-keyspace-notifications; the ledger was left untouched',
  );
}
