import { Batcher } from '../core/batcher.js';
import type { Primary } from '../redis/primary.js';

/**
 * A demoted primary keeps publishing, and says `del` for each expiry. So a `del`, and all behind
 * it, waits one round trip for the server to confirm that it is still a primary.
 */
export class RoleGate<Message extends { type: string }> {
  private held = 0;
  private readonly batcher = new Batcher<Message>(Infinity, (batch) => this.release(batch));

  constructor(
    private readonly primary: Primary,
    private readonly pass: (message: Message) => void,
  ) {}

  push(message: Message): void {
    if (this.held === 0 && message.type !== 'del') return this.pass(message);
    this.held++;
    this.batcher.push(message);
  }

  flushed(): Promise<void> {
    return this.batcher.flushed();
  }

  private async release(batch: Message[]): Promise<void> {
    const isDemoted = batch.some(({ type }) => type === 'del') && (await this.isDemoted());
    this.held -= batch.length;
    for (const message of batch) if (!isDemoted || message.type !== 'del') this.pass(message);
  }

  private async isDemoted(): Promise<boolean> {
    const { connection } = this.primary;
    if (connection) await this.primary.confirmRole(connection).catch(() => undefined);
    return this.primary.isReplica;
  }
}
