import { EventEmitter } from 'node:events';
import type { RedisOptions } from 'ioredis';
import type { Bytes } from '../core/bytes.js';
import { hasCode, KeyspaceError, withReply } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import type { Status } from '../core/status.js';
import { timings } from '../core/timings.js';
import type { Connection } from './connection.js';
import type { ConnectionSource } from './connection-source.js';
import { Primary } from './primary.js';
import { Sentinels } from './sentinels.js';
import { SLOT_COUNT, slotOf, tagOf } from './slots.js';

const MAX_REDIRECTS = 3;

export type Commands<Result> = (connection: Connection, primary: Primary) => Promise<Result>;

interface TopologyEvents {
  /** With the time, on the app's clock, from which it may have been a primary. */
  added: [Primary, number];
  connected: [Primary];
  /** It has taken over slots, with keys that could not be read there while they arrived. */
  grown: [Primary];
}

/**
 * The primaries, and the way to the one that holds a slot. This class itself has one: a standalone
 * server, or whichever one Sentinel names when the connection is opened.
 */
export class Topology extends EventEmitter<TopologyEvents> {
  primaries: Primary[] = [];
  /** Why the primaries are not known. */
  problem: KeyspaceError | undefined;
  readonly isCluster: boolean;

  constructor(
    readonly source: ConnectionSource,
    readonly status: Status,
    readonly life: Lifetime,
  ) {
    super();
    this.isCluster = source.cluster !== undefined;
    if (this.isCluster) return;
    const { sentinels, Connector } = source.options;
    const finder = sentinels && !Connector ? new Sentinels(source, life) : undefined;
    this.primaries = [this.createPrimary({}, '', finder)];
  }

  owner(_slot: number): Primary | undefined {
    return this.primaries[0];
  }

  /** The moment of `performance.now()` since which the primary is known to have the slot, if it has. */
  ownedSince(_slot: number, _primary: Primary): number {
    return -Infinity;
  }

  /** The primary has served the slot. */
  setOwner(_slot: number, _primary: Primary): void {}

  /** How keys of the module's own must begin to lie on that primary. */
  ownKeyStart(primary: Primary, ownPrefix: Bytes): Bytes {
    if (!this.isCluster) return ownPrefix;
    const tag = `{${tagOf(this.lastSlotOf(primary))}}:`;
    // Only the first hash tag counts, and the connection's `keyPrefix` may have one.
    return this.owner(slotOf(ownPrefix + tag)) === primary ? ownPrefix + tag : tag + ownPrefix;
  }

  /** Resharding takes a primary's first slots first, so its last tends to stay. */
  lastSlotOf(primary: Primary): number {
    let slot = SLOT_COUNT - 1;
    while (slot > 0 && this.owner(slot) !== primary) slot--;
    return slot;
  }

  /** The primary that a `MOVED` or `ASK` reply names, if it is known. */
  protected redirect(_slot: number, _error: KeyspaceError): Primary | undefined {
    return undefined;
  }

  /**
   * Runs commands on the slot's primary. While they provably have not run, it tries again for
   * `patienceMs`; a lost reply is never retried here. Once sent, they can wait for half a minute
   * on a server that stalls.
   */
  async run<Result>(slot: number, patienceMs: number, commands: Commands<Result>): Promise<Result> {
    const giveUpAt = performance.now() + patienceMs;
    let target: Primary | undefined;
    for (let redirects = 0; ;) {
      const primary = target ?? this.owner(slot);
      let cause = primary?.problem ?? this.problem;
      // Commands wait out a stall here, where they can still be given up with a known outcome.
      if (primary?.connection && !primary.problem) {
        try {
          if (primary !== this.owner(slot)) primary.connection.send('asking').catch(() => {});
          return await commands(primary.connection, primary);
        } catch (error) {
          if (!hasCode(error, 'UNAVAILABLE')) throw error;
          cause = primary.describe(error);
          target = this.redirect(slot, error);
          if (target && ++redirects % MAX_REDIRECTS !== 0) continue;
        }
      }
      target = undefined;
      if (this.life.ended) throw new KeyspaceError('UNAVAILABLE', 'The module has shut down');
      if (performance.now() >= giveUpAt || hasCode(cause, 'MISCONFIGURED')) {
        const code = hasCode(cause, 'MISCONFIGURED') ? 'MISCONFIGURED' : 'UNAVAILABLE';
        const message = cause?.message ?? `No primary serves slot ${slot}`;
        throw withReply(new KeyspaceError(code, message), cause?.reply);
      }
      await this.life.pause(timings.retry / 2);
    }
  }

  protected createPrimary(endpoint: RedisOptions, id: string, sentinels?: Sentinels): Primary {
    return new Primary(endpoint, id, this.life.child(), {
      source: this.source,
      status: this.status,
      sentinels,
      connected: (primary) => this.emit('connected', primary),
    });
  }
}
