import { randomUUID } from 'node:crypto';
import type { Bytes } from '../../../core/bytes.js';
import { inFreshContext } from '../../../core/context.js';
import { asUnsent, KeyspaceError } from '../../../core/errors.js';
import { Signal } from '../../../core/signal.js';
import { oldIndex } from './format-1.js';
import { type Context, moveKeys } from './moves.js';
import { Pass } from './pass.js';
import { LEAD } from './scripts.js';

const LOOK_MS = 250;
/** After this long without a word from the leader, another instance takes over. */
const LEAD_MS = 2000;
/** Later than any entry, yet exact in Lua. */
const LATEST = 9e15;

/** Turns a ledger of format 1 into format 2 while it is in use. docs/ledger.md has the steps. */
export class Migration {
  private readonly id = randomUUID();
  private readonly looked = new Signal();
  private readonly passEnded = new Signal();
  private isRunning = false;
  /** Set while this instance leads. */
  private pass: Pass | undefined;
  /** Every entry that needs a worker before this time has been moved. */
  private reached = 0;

  constructor(private readonly context: Context) {}

  /** Whether some entries may still be in format 1, by the last reading of the registry. */
  get isUnderWay(): boolean {
    const { registry } = this.context;
    return registry.isOutdated || registry.isMigrating;
  }

  /** Begins the migration, or takes part in it. From here on the old release refuses the ledger. */
  async open(timeoutMs?: number): Promise<void> {
    const { registry } = this.context;
    if (registry.isOutdated) {
      await this.look(timeoutMs);
      await registry.read(timeoutMs);
    }
    if (registry.isMigrating && !this.isRunning) void inFreshContext(() => this.run());
  }

  /** Moves those keys' entries ahead of the rest. It must precede any step that looks for them. */
  async bring(groups: readonly string[], bucket: number, keys: Bytes[], timeoutMs?: number) {
    const moves = groups.map((group) => moveKeys(this.context, { group, bucket }, keys, timeoutMs));
    await Promise.all(moves).catch(asUnsent);
  }

  /** Divides a span of time into parts, and gives each one as soon as its entries are moved. */
  async *spans(min: number, max: number): AsyncGenerator<{ min: number; max: number }> {
    const { life } = this.context.topology;
    let from = min;
    while (this.isUnderWay && this.reached <= max && !life.ended) {
      const to = Math.max(this.reached, from);
      if (to > from) yield { min: from, max: to - 1 };
      from = to;
      await this.looked.wait(life, LOOK_MS);
    }
    yield { min: from, max };
  }

  /** Resolves when all entries have been moved, and rejects if that takes too long. */
  async ended(timeoutMs: number): Promise<void> {
    const { life } = this.context.topology;
    const giveUpAt = performance.now() + timeoutMs;
    while (this.isUnderWay) {
      if (life.ended || performance.now() >= giveUpAt) throw this.unfinished();
      await this.looked.wait(life, LOOK_MS);
    }
  }

  /** Why the ledger cannot be looked into just now. */
  unfinished(): KeyspaceError {
    const start = 'an instance of this release that has a durable group';
    if (this.context.registry.isOutdated) {
      const message = `The ledger is still in format 1, and was left untouched. To migrate it, start ${start}`;
      return new KeyspaceError('MISCONFIGURED', message);
    }
    const message = `The ledger is being migrated from format 1. Try again later; it needs ${start}, and free memory in Redis`;
    return new KeyspaceError('UNAVAILABLE', message);
  }

  private async run(): Promise<void> {
    const { registry, status, topology } = this.context;
    const setProblems = status.source('degraded');
    this.isRunning = true;
    status.log('Migrating the ledger of durable groups from format 1');
    while (registry.isMigrating && !registry.refusal && !topology.life.ended) {
      await this.step().catch((error: unknown) => {
        // The server may come back without the last moves.
        if (this.pass?.isDone) this.setLeading(false);
        this.context.failed(error);
      });
      this.looked.notify();
      setProblems(...(this.pass?.problems() ?? []));
      if (registry.isMigrating) await this.passEnded.wait(topology.life, LOOK_MS);
    }
    if (!this.isUnderWay) status.log('The ledger of durable groups is migrated');
    this.setLeading(false);
    setProblems();
    this.reached = 0;
    this.isRunning = false;
  }

  private async step(): Promise<void> {
    const [leads, reached] = await this.look(0);
    if (reached === undefined) return this.context.registry.read(0);
    this.reached = reached;
    this.setLeading(leads === 1);
  }

  private setLeading(leads: boolean): void {
    if (!leads) {
      this.pass?.stop();
      this.pass = undefined;
    } else if (!this.pass) {
      this.pass = new Pass(this.context, this.context.topology.life.child());
      void this.pass.run().then(() => this.passEnded.notify());
    }
  }

  private look(timeoutMs: number | undefined) {
    const { keys, buckets, registry, topology } = this.context;
    const { pass } = this;
    const indexed = topology.isCluster ? registry.definitions.groups : [];
    const indexes = indexed.map((group) => oldIndex(keys, group));
    const reached = pass?.isDone ? 'all' : Math.min(pass?.reached ?? 0, LATEST);
    const args = [randomUUID(), this.id, LEAD_MS, reached];
    return buckets.read(
      keys.registrySlot,
      (connection) => LEAD.run(connection, [keys.registry, ...indexes], args),
      timeoutMs,
    );
  }
}
