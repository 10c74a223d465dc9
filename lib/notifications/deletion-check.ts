import { type Bytes, toArgument } from '../core/bytes.js';
import { ignoreRefusal, isReply } from '../core/errors.js';
import { type Interest, matchEvent } from '../core/interest.js';
import type { Message, Verdict } from '../core/message.js';
import type { Namespace } from '../core/namespace.js';
import { timings } from '../core/timings.js';
import type { Connection } from '../redis/connection.js';
import type { Primary } from '../redis/primary.js';
import { slotOf } from '../redis/slots.js';
import type { Topology } from '../redis/topology.js';

/** While a slot arrives, it is asked this often whether it is there. */
const IMPORT_POLL_MS = 2;
/** An import without an event for this long is taken to have ended. */
const IMPORT_QUIET_MS = 1000;

interface Suspect {
  message: Message;
  /** Whether the node is known to have owned the key's slot when it sent the event. */
  wasOwner: boolean;
  wasImporting: boolean;
}

/**
 * Finds out whether a `del` is real. A demoted primary sends one for each expiry. So does a node
 * that imports a slot atomically, and a node that gives a key away with `MIGRATE`.
 */
export class DeletionCheck {
  private suspects: Suspect[] = [];
  /** While keys may be arriving: when the last one did, as `performance.now()` gives it. */
  private importedAt: number | undefined;

  constructor(
    private readonly topology: Topology,
    private readonly primary: Primary,
    private readonly subscriber: Connection,
    private readonly namespace: Namespace,
    private readonly interests: readonly Interest[],
  ) {}

  /** Takes every event, and gives whether it has to wait for `judge()`. */
  suspect(message: Message): boolean {
    if (message.mark && message.type !== 'del') return false;
    const wasOwner = this.owns(message.key);
    const wasImporting = this.importedAt !== undefined;
    if (message.type !== 'del') {
      if (!wasOwner) void this.followImport(message.key);
      return false;
    }
    // The ledger's script has deleted the key itself.
    if ((wasOwner && message.mark) || !matchEvent(this.interests, message)) return false;
    message.verdict = 'unproven';
    this.suspects.push({ message, wasOwner, wasImporting });
    return true;
  }

  /** Gives the suspects so far their verdict. Those that cannot be judged stay unproven. */
  async judge(): Promise<void> {
    const { primary } = this;
    const { connection } = primary;
    const suspects = this.suspects.splice(0);
    if (!connection || suspects.length === 0) return;
    const verdicts = await Promise.all([
      Promise.all(suspects.map((each) => this.verdictOn(each))),
      primary.confirmRole(connection),
    ]).then(
      ([all]) => all,
      () => [],
    );
    verdicts.forEach((verdict, at) => (suspects[at].message.verdict = verdict));
  }

  private owns(key: Bytes): boolean {
    const { topology, primary, namespace, subscriber } = this;
    if (!topology.isCluster) return true;
    return topology.ownedSince(slotOf(namespace.toServer(key)), primary) < subscriber.confirmedAt;
  }

  private async verdictOn({ message: { key }, wasOwner, wasImporting }: Suspect): Promise<Verdict> {
    if (wasOwner) {
      if (!this.topology.isCluster || (await this.serves(key))) return 'real';
      // The slot is leaving. A key that has not arrived was deleted here, or there just now.
      const name = this.namespace.toServer(key);
      const asked = this.topology
        .run(slotOf(name), 0, (to) => to.send<number>('pttl', [toArgument(name)]))
        .catch(() => undefined);
      // Another primary's silence must not hold up this one's events.
      const ttl = await this.subscriber.life.within(timings.patience, asked);
      return ttl === -2 ? 'unproven' : 'false';
    }
    const state = await this.stateOf(key);
    if (state === 'owned') return wasImporting ? 'false' : 'unproven';
    return state === 'receiving' ? 'real' : 'false';
  }

  /** An atomic import sends its `del` events just before it ends, so that end has to be seen at once. */
  private async followImport(key: Bytes): Promise<void> {
    const isFollowed = this.importedAt !== undefined;
    this.importedAt = performance.now();
    if (isFollowed) return;
    const { life } = this.subscriber;
    while (!life.ended && performance.now() - this.importedAt < IMPORT_QUIET_MS) {
      if ((await this.stateOf(key).catch(() => 'foreign')) !== 'foreign') break;
      await life.pause(IMPORT_POLL_MS);
    }
    this.importedAt = undefined;
  }

  /** Of a slot that was not known to be this node's. One that it receives by `MIGRATE` is open to clients. */
  private async stateOf(key: Bytes): Promise<'foreign' | 'receiving' | 'owned'> {
    const [isOpen, isOwned] = await Promise.all([this.serves(key, true), this.serves(key)]);
    if (!isOwned) return isOpen ? 'receiving' : 'foreign';
    this.topology.setOwner(slotOf(this.namespace.toServer(key)), this.primary);
    await this.subscriber.ping();
    return 'owned';
  }

  private async serves(key: Bytes, isAsking = false): Promise<boolean> {
    const { primary } = this;
    if (isAsking) primary.send('asking', []).catch(() => undefined);
    return primary.send('pttl', [toArgument(this.namespace.toServer(key))]).then(
      () => true,
      (error: unknown) => !isReply(error, 'MOVED', 'ASK') && !ignoreRefusal(error),
    );
  }
}
