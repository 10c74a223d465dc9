import { chunksOf, TickBatcher } from '../../core/batcher.js';
import type { DurableHandler } from '../../core/durable.js';
import { timings } from '../../core/timings.js';
import type { Argument } from '../../redis/command.js';
import type { Outcome } from '../store.js';
import { runScript } from './bucket-scripts.js';
import type { Ledger } from './ledger.js';
import type { StoredWork } from './records.js';
import { FINISH, SETTLE } from './scripts.js';

const BATCH_SIZE = 256;

interface Settlement {
  work: StoredWork;
  /** `running` renews the lease. */
  outcome: Outcome | { next: 'running'; answer(isHeld: boolean): void };
}

/** Tells Redis what became of one group's claimed work, and keeps trying until it knows. */
export class Settlements {
  private readonly batcher = new TickBatcher<number, Settlement>((bucket, all) =>
    Promise.all(chunksOf(all, BATCH_SIZE).map((batch) => this.send(bucket, batch))),
  );

  constructor(
    private readonly ledger: Ledger,
    private readonly handler: DurableHandler,
  ) {}

  add(work: StoredWork, outcome: Settlement['outcome']): void {
    work.isSettled ||= outcome.next !== 'running';
    this.batcher.push(work.bucket, { work, outcome });
  }

  flushed(): Promise<void> {
    return this.batcher.flushed();
  }

  private async send(bucket: number, settlements: Settlement[]): Promise<void> {
    const { ledger } = this;
    const { life } = ledger.topology;
    const isFirstSuccess = ({ work, outcome }: Settlement) =>
      outcome.next === 'done' && !ledger.keys.isKeyedById(work.member);
    let first = settlements.filter(isFirstSuccess);
    let others = settlements.filter((settlement) => !isFirstSuccess(settlement));
    while (!life.ended) {
      try {
        if (ledger.registry.refusal) throw ledger.registry.refusal;
        if (first.length > 0) others = others.concat(await this.finish(bucket, first));
        first = [];
        if (others.length > 0) await this.settle(bucket, others);
        return;
      } catch (error) {
        ledger.failed(error);
        await life.pause(timings.retry);
      }
    }
  }

  /** Gives those that it has not found under their key. */
  private async finish(bucket: number, settlements: Settlement[]): Promise<Settlement[]> {
    const args: Argument[] = [];
    for (const { work } of settlements) args.push(this.ledger.keys.user(work.key), work.id);
    const left = await runScript(this.ledger, FINISH, {
      bucket,
      groups: [this.handler.group],
      args,
    });
    return left.map((at) => settlements[at]);
  }

  private async settle(bucket: number, settlements: Settlement[]): Promise<void> {
    const { group, leaseMs, beforeMs } = this.handler;
    const args: Argument[] = [leaseMs, beforeMs];
    for (const { work, outcome } of settlements) {
      const { next, isSpent = false, delayMs = 0, error = '' } = outcome as Outcome;
      args.push(this.ledger.keys.user(work.key), work.id, work.fencingToken, next);
      args.push(Number(isSpent), delayMs, error, Number(work.inDoubt));
    }
    const wasHeld = await runScript(this.ledger, SETTLE, { bucket, groups: [group], args });
    settlements.forEach(({ outcome }, at) => {
      if (outcome.next === 'running') outcome.answer(wasHeld[at] === 1);
    });
  }
}
