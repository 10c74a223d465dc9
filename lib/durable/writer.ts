import { toText } from '../core/bytes.js';
import type { KeyWrite } from '../core/durable.js';
import { hasCode, KeyspaceError, messageOf, show } from '../core/errors.js';
import { ledgerFull, noGroupMatches } from '../core/group-errors.js';
import { Batcher, Lanes } from '../core/batcher.js';
import type { Argument } from '../redis/connection.js';
import type { Adoption } from './adoption.js';
import type { Ledger } from './ledger.js';
import type { GroupVersion } from './registry.js';
import { WRITE, WriteResult } from './scripts/write.js';

const BATCH_SIZE = 128;
const BATCH_BYTES = 256 * 1024;

interface Call {
  write: KeyWrite;
  giveUpAt: number;
  /** Calls share a script only if this is the same object. */
  targets?: Targets;
  resolve(done: boolean): void;
  reject(error: unknown): void;
}

/** The groups that a key concerns, each with its modes as the script takes them. */
interface Targets {
  groups: string[];
  modes: string[];
  /** Those of this process that a `set()` leaves nothing to do. */
  adoptions: Adoption[];
}

/** Carries out the calls of `ExpiringKeys` in batches, and those for one key in their order. */
export class Writer {
  private readonly intake = new Batcher<Call>(Infinity, (calls) => this.route(calls));
  private readonly lanes = new Lanes<number, Call>(BATCH_SIZE, (bucket, calls) =>
    this.flush(bucket, calls),
  );

  constructor(
    private readonly ledger: Ledger,
    private readonly adoptions: ReadonlyMap<string, Adoption>,
    private readonly patienceMs: number,
    /** Rejects unless the ledger is safe to write to. */
    private readonly prepare: (patienceMs: number) => Promise<void>,
  ) {}

  write(write: KeyWrite): Promise<boolean> {
    return new Promise((resolve, reject) => {
      this.intake.push({ write, giveUpAt: performance.now() + this.patienceMs, resolve, reject });
    });
  }

  async flushed(): Promise<void> {
    await this.intake.flushed();
    await this.lanes.flushed();
  }

  private async route(calls: Call[]): Promise<void> {
    for (let isPrepared = false; !isPrepared && calls.length > 0;) {
      try {
        await this.prepare(patienceOf(calls));
        isPrepared = true;
      } catch (error) {
        calls = calls.slice(giveUp(calls, error));
      }
    }
    const { layout, registry } = this.ledger;
    let previous: { versions: GroupVersion[]; targets: Targets } | undefined;
    for (const call of calls) {
      const { key, action } = call.write;
      const isOwn = layout.namespace.toApp(layout.namespace.toServer(key)) === undefined;
      const versions = isOwn ? [] : registry.matching(key);
      // A retired pattern takes no new keys, but what it has scheduled can still be changed.
      if (!versions.some(({ isRetired }) => !isRetired || action !== 'set')) {
        const active = [...registry.versions.values()].flat().filter((v) => !v.isRetired);
        const patterns = active.flatMap((version) => version.patterns);
        call.reject(noGroupMatches(toText(key), patterns));
        continue;
      }
      if (!previous || !areSame(previous.versions, versions)) {
        previous = { versions, targets: this.targetsOf(versions) };
      }
      call.targets = previous.targets;
      if (action === 'set') for (const { echoes } of call.targets.adoptions) echoes.expect(key);
      this.lanes.push(layout.bucketOf(key), call);
    }
  }

  private targetsOf(versions: GroupVersion[]): Targets {
    const { registry } = this.ledger;
    const groups = [...new Set(versions.map(({ group }) => group))];
    const modes = groups.map(
      (group) =>
        (versions.some((version) => version.group === group && !version.isRetired) ? 'a' : '') +
        (registry.wants(group, 'value') ? 'v' : '') +
        (registry.wants(group, 'watch') ? 'w' : ''),
    );
    const adding = groups.filter((_, index) => modes[index].includes('a'));
    return { groups, modes, adoptions: adding.flatMap((group) => this.adoptions.get(group) ?? []) };
  }

  private async flush(bucket: number, calls: Call[]): Promise<void> {
    for (let rest = calls; ;) {
      const batch = nextBatch(rest);
      const count = await this.send(bucket, batch);
      if (count === rest.length) return;
      const settled = new Set(batch.slice(0, count));
      rest = rest.filter((call) => !settled.has(call));
    }
  }

  /** Returns how many of the calls it has answered. */
  private async send(bucket: number, calls: Call[]): Promise<number> {
    const { ledger } = this;
    const { groups, modes } = calls[0].targets!;
    const args: Argument[] = [ledger.budget.allowance(bucket), ...modes];
    const keys = calls.map(({ write: { key, action, time, isAbsolute, value } }) => {
      args.push(action, isAbsolute ? `@${time}` : time, value);
      return ledger.layout.namespace.toServer(key);
    });
    try {
      const patienceMs = patienceOf(calls);
      const outcome = await ledger.run(WRITE, { bucket, groups, keys, args, patienceMs });
      ledger.announceWork(outcome);
      const isSaved = !outcome.changed || (await ledger.schedule.isSaved(this.patienceMs));
      const limit = ledger.budget.limitOf(outcome.primary);
      outcome.result.forEach((result, index) => answer(calls[index], result, isSaved, limit));
      return outcome.result.length;
    } catch (error) {
      return giveUp(calls, error);
    }
  }
}

function patienceOf(calls: Call[]): number {
  return calls[0].giveUpAt - performance.now();
}

function areSame<Item>(a: readonly Item[], b: readonly Item[]): boolean {
  return a.length === b.length && a.every((item, index) => item === b[index]);
}

/** The first call, and later ones for the same groups that overtake no call for their key. */
function nextBatch(calls: Call[]): Call[] {
  const first = calls[0].targets!;
  const passedKeys = new Set<string>();
  let bytes = 0;
  return calls.filter(({ targets, write }) => {
    const fits =
      bytes <= BATCH_BYTES &&
      (passedKeys.size === 0 || !passedKeys.has(write.key)) &&
      (targets === first ||
        (areSame(targets!.groups, first.groups) && areSame(targets!.modes, first.modes)));
    if (fits) bytes += write.value.length;
    else passedKeys.add(write.key);
    return fits;
  });
}

function answer(call: Call, result: number, isSaved: boolean, limit: number): void {
  if (result === WriteResult.LedgerFull) {
    fail(call, ledgerFull(limit));
  } else if (result === WriteResult.OutOfMemory) {
    fail(call, new KeyspaceError('REFUSED', 'Redis is out of memory (OOM)'));
  } else if (!isSaved && result === WriteResult.Yes && call.write.action !== 'cancel') {
    fail(call, new KeyspaceError('OUTCOME_UNKNOWN', 'the index is out of reach'));
  } else {
    call.resolve(result === WriteResult.Yes);
  }
}

/** Fails the calls, but for those that may still wait for a connection. Returns how many. */
function giveUp(calls: Call[], error: unknown): number {
  const now = performance.now();
  const isOutage = hasCode(error, 'UNAVAILABLE') && calls[0].giveUpAt <= now;
  const failed = isOutage ? calls.filter(({ giveUpAt }) => giveUpAt <= now) : calls;
  for (const call of failed) fail(call, error);
  return failed.length;
}

function fail(call: Call, error: unknown): void {
  // Another client's events may have been taken for this write's.
  for (const adoption of call.targets?.adoptions ?? []) {
    adoption.echoes.forget();
    adoption.recheck(call.write.key);
  }
  call.reject(explain(error, call));
}

function explain(error: unknown, { write }: Call): KeyspaceError {
  const subject = `ExpiringKeys.${write.action}(${show(toText(write.key))})`;
  if (hasCode(error, 'OUTCOME_UNKNOWN')) {
    const message = `${subject}: outcome unknown, it may have taken effect: ${error.message}`;
    return new KeyspaceError('OUTCOME_UNKNOWN', message);
  }
  const code = error instanceof KeyspaceError ? error.code : 'REFUSED';
  return new KeyspaceError(code, `${subject} failed: ${messageOf(error)}`);
}
