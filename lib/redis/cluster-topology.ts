import type { Cluster, RedisOptions } from 'ioredis';
import { about, ignoreRefusal, isReply, isTransient, KeyspaceError } from '../core/errors.js';
import type { Lifetime } from '../core/lifetime.js';
import type { SetProblems, Status } from '../core/status.js';
import { addressOf, mapAddress } from './addresses.js';
import { Connection } from './connection.js';
import type { ConnectionSource } from './connection-source.js';
import { infoField } from './identity.js';
import { resolveSeeds } from './ioredis-internals.js';
import type { Primary } from './primary.js';
import { translate } from './replies.js';
import { SLOT_COUNT } from './slots.js';
import { Topology } from './topology.js';

/** A primary can appear with no error to hint at it, so the slots are polled. */
const POLL_MS = 1000;
/** How long the node that is asked may itself have taken to learn of a change. */
const GOSSIP_MS = 2000;

type NodeAddress = [host: string | null, port: number, id: string];
type SlotRange = [first: number, last: number, primary: NodeAddress, ...replicas: NodeAddress[]];

interface SlotMap {
  ranges: SlotRange[];
  /** Stands in for the host that a node leaves out when it does not know its own. */
  askedHost?: string;
  /** How many nodes the Cluster has, with those that have no slot. */
  nodeCount?: number;
}

export class ClusterTopology extends Topology {
  private readonly owners = Array.from<Primary | undefined>({ length: SLOT_COUNT });
  /** When each slot's owner was learnt of, as `performance.now()` gives it. */
  private readonly movedAt = new Float64Array(SLOT_COUNT);
  private byAnnouncedAddress = new Map<string, Primary>();
  /** ioredis lets each seed have options of its own, such as a password. */
  private readonly seedOptions = new Map<string, RedisOptions>();
  /** The primary whose answer was last believed. */
  private informant: Primary | undefined;
  /** On the app's clock, when the slots were last read, and when no node was last without any. */
  private confirmedAt = 0;
  private completeAt = Date.now();
  /** The ids of the primaries and their replicas at the last poll. */
  private listed = new Set<string>();
  /** The owners at the last poll, without what redirections have told since. */
  private polledOwners: (Primary | undefined)[] = [];
  private readonly setProblem: SetProblems;
  private growing = new Set<Primary>();

  constructor(
    private readonly template: Cluster,
    source: ConnectionSource,
    status: Status,
    life: Lifetime,
  ) {
    super(source, status, life);
    this.setProblem = status.source('blocking');
    this.problem = new KeyspaceError('UNAVAILABLE', 'Redis Cluster: no reply yet');
    this.setProblem(this.problem);
    void this.keepPolling();
  }

  override owner(slot: number): Primary | undefined {
    return this.owners[slot];
  }

  override ownedSince(slot: number, primary: Primary): number {
    return this.owners[slot] === primary ? this.movedAt[slot] : Infinity;
  }

  override setOwner(slot: number, primary: Primary | undefined): void {
    if (this.owners[slot] !== primary) this.movedAt[slot] = performance.now();
    this.owners[slot] = primary;
  }

  protected override redirect(slot: number, error: KeyspaceError): Primary | undefined {
    if (!isReply(error, 'MOVED', 'ASK')) return undefined;
    const primary = this.byAnnouncedAddress.get(error.message.split(' ')[2]);
    if (primary && error.reply === 'MOVED') this.setOwner(slot, primary);
    return primary;
  }

  private async keepPolling(): Promise<void> {
    while (!this.life.ended) {
      const askedAt = Date.now();
      try {
        const map = (await this.askPrimaries()) ?? (await this.askSeeds());
        if (this.life.ended) return;
        this.apply(map);
        this.confirmedAt = askedAt;
        if (map.nodeCount === this.listed.size) this.completeAt = askedAt;
        this.problem = undefined;
      } catch (cause) {
        this.problem = about('Redis Cluster', cause);
      }
      this.setProblem(this.problem);
      await this.life.pause(this.primaries.length > 0 ? POLL_MS : POLL_MS / 5);
    }
  }

  /**
   * Asks the same one as long as it answers, since views differ while news spreads. One that finds
   * the cluster down may be cut off from it, and is believed only if no other knows better.
   */
  private async askPrimaries(): Promise<SlotMap | undefined> {
    let doubtful: SlotMap | undefined;
    const { informant, primaries } = this;
    for (const primary of new Set([...primaries.filter((p) => p === informant), ...primaries])) {
      const { connection, problem, host } = primary;
      if (!connection || problem) continue;
      const replies = Promise.all([
        readSlots(connection, host),
        connection.send<string>('cluster', ['info']).catch(ignoreRefusal),
      ]).catch(() => undefined);
      const [map, info] = (await this.life.within(POLL_MS, replies)) ?? [];
      if (map && !info?.includes('cluster_state:fail')) {
        this.informant = primary;
        return { ...map, nodeCount: Number(infoField(info, 'cluster_known_nodes')) };
      }
      doubtful ??= map;
    }
    return doubtful;
  }

  /** On connections of our own, because ioredis's hide why they fail, and outlive a shutdown. */
  private async askSeeds(): Promise<SlotMap> {
    const seeds = await resolveSeeds(this.template).catch((error: Error) =>
      Promise.reject(translate(error, 'UNAVAILABLE')),
    );
    const asking = this.life.child();
    const answers = seeds.map(async (seed) => {
      this.seedOptions.set(addressOf(seed), seed);
      const connection = new Connection(this.source.optionsFor(seed), asking);
      return readSlots(await connection.open(), seed.host);
    });
    try {
      return await Promise.any(answers);
    } catch (error) {
      const { errors } = error as AggregateError;
      throw errors.find((cause) => !isTransient(cause)) ?? errors[0];
    } finally {
      asking.end();
    }
  }

  private apply({ ranges, askedHost }: SlotMap): void {
    const previous = this.primaries;
    const current = new Map<string, Primary>();
    this.byAnnouncedAddress = new Map();
    const owners = Array.from<Primary | undefined>({ length: SLOT_COUNT });
    // Instances meet under a node's id, so another node at a known address is another primary.
    const nodes = new Set(ranges.map(([, , [host, port, id]]) => `${id} ${host}:${port}`));
    for (const [first, last, [host, port, id]] of ranges) {
      const endpoint = mapAddress(this.template.options.natMap, host || askedHost, port);
      const address = addressOf(endpoint);
      const primary =
        current.get(address) ??
        previous.find((old) => old.address === address && nodes.has(`${old.id} ${host}:${port}`)) ??
        this.createPrimary({ ...this.seedOptions.get(address), ...endpoint }, id);
      current.set(address, primary);
      this.byAnnouncedAddress.set(`${host ?? ''}:${port}`, primary);
      owners.fill(primary, first, last + 1);
    }
    owners.forEach((primary, slot) => this.setOwner(slot, primary));
    const added = [...current.values()].filter((primary) => !previous.includes(primary));
    const gone = previous.filter((primary) => current.get(primary.address) !== primary);
    this.primaries = [...previous.filter((primary) => !gone.includes(primary)), ...added];
    // In this order the gaps of a failed primary and of its successor overlap, and come as one.
    for (const primary of added) {
      // A node that had no slot has had keys, unheard, for as long as its first slot was moving.
      const since = this.listed.has(primary.id)
        ? this.confirmedAt
        : Math.min(this.confirmedAt, this.completeAt);
      this.emit('added', primary, Math.max(0, since - GOSSIP_MS));
    }
    this.listed = new Set(ranges.flatMap(([, , ...all]) => all.map(([, , id]) => id)));
    for (const primary of gone) primary.life.end();
    this.reportGrowth(previous, owners);
  }

  /** Waits for a poll without growth, so that a long resharding is reported once. */
  private reportGrowth(previous: Primary[], owners: (Primary | undefined)[]): void {
    const takers = new Set(owners.filter((owner, slot) => owner !== this.polledOwners[slot]));
    const grown = this.primaries.filter((p) => this.growing.has(p) && !takers.has(p));
    this.growing = new Set(previous.filter((primary) => takers.has(primary)));
    this.polledOwners = owners;
    for (const primary of grown) this.emit('grown', primary);
  }
}

async function readSlots(connection: Connection, host?: string): Promise<SlotMap> {
  const ranges = await connection.send<SlotRange[]>('cluster', ['slots']);
  if (ranges.length === 0) throw new KeyspaceError('UNAVAILABLE', 'no slot has a primary yet');
  return { ranges, askedHost: host };
}

/** It connects at once. */
export function openTopology(source: ConnectionSource, status: Status, life: Lifetime): Topology {
  return source.cluster
    ? new ClusterTopology(source.cluster, source, status, life)
    : new Topology(source, status, life);
}
