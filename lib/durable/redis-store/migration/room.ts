import { ignoreRefusal } from '../../../core/errors.js';
import type { Primary } from '../../../redis/primary.js';
import { LEVELS } from '../budget.js';
import { infoField, type Servers } from '../servers.js';

/** A small ledger is migrated even on a server that is always full, as one that evicts is. */
const MIN_GROWTH = 128 * 1024;

/** Format 2 can take more memory than format 1. This tells whether one primary can spare it. */
export class Room {
  isShort = false;
  /** What the migration has added since the server has been nearly full. */
  private growth = 0;

  constructor(private readonly servers: Servers) {}

  async measure(primary: Primary | undefined): Promise<void> {
    const maxmemory = this.servers.factsOf(primary)?.maxmemory;
    const asked = maxmemory ? primary?.connection?.send<string>('info', ['memory']) : undefined;
    const used = Number(infoField(await asked?.catch(ignoreRefusal), 'used_memory') ?? 0);
    if (!maxmemory || used < maxmemory * LEVELS.deadline.memory) this.growth = 0;
    // It stops with two thirds of that last free memory left.
    this.isShort = this.growth > Math.max(((maxmemory ?? 0) - used) / 2, MIN_GROWTH);
  }

  add(bytes: number): void {
    this.growth += bytes;
  }
}
