import type { Cluster, RedisOptions } from 'ioredis';
import { asKeyspaceError, KeyspaceError } from '../core/errors.js';
import { addressOf, type ConnectionSource } from './connection-source.js';
import { translate } from './connection.js';
import type { Lifetime } from './lifetime.js';
import type { Primary } from './primary.js';
import { SLOT_COUNT } from './slots.js';
import { Topology } from './topology.js';

/** A primary can appear with no error to hint at it, so the slots are polled. */
const POLL_MS = 1000;
/** How long the node that is asked may itself have taken to learn of a change. */
const GOSSIP_MS = 2000;

type SlotRange = [first: number, last: number, [host: string | null, port: number, id: string]];

interface SlotMap {
  ranges: SlotRange[];
  /** Stands in for the host that a node leaves out when it does not know its own. */
  askedHost?: string;
}

export class ClusterTopology extends Topology {
  private readonly owners = Array.from<Primary | undefined>({ length: SLOT_COUNT });
  private byAnnouncedAddress = new Map<string, Primary>();
  /** ioredis lets each seed have options of its own, such as a password. */
  private readonly seedOptions = new Map<string, RedisOptions>();
  private confirmedAt = 0;

  constructor(
    private readonly template: Cluster,
    source: ConnectionSource,
    life: Lifetime,
  ) {
    super(source, life);
    this.problem = new KeyspaceError('UNAVAILABLE', 'Redis Cluster: no reply yet');
    void this.keepPolling();
  }

  owner(slot: number): Primary | undefined {
    return this.owners[slot];
  }

  protected redirect(slot: number, reply: string): Primary | undefined {
    const [kind, , address] = reply.split(' ');
    if (kind !== 'MOVED' && kind !== 'ASK') return undefined;
    const primary = this.byAnnouncedAddress.get(address);
    if (primary && kind === 'MOVED') this.owners[slot] = primary;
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
        this.problem = undefined;
      } catch (cause) {
        const { code, message } = asKeyspaceError(cause);
        this.problem = new KeyspaceError(code, `Redis Cluster: ${message}`);
      }
      this.emit('changed');
      await this.life.pause(this.primaries.length > 0 ? POLL_MS : POLL_MS / 5);
    }
  }

  /** Asks the same one as long as it answers: views differ while news spreads. */
  private async askPrimaries(): Promise<SlotMap | undefined> {
    for (const { connection, options } of this.primaries) {
      if (!connection) continue;
      const reply = connection.send<SlotRange[]>('cluster', ['slots']).catch(() => undefined);
      const ranges = await this.life.within(POLL_MS, reply);
      if (ranges?.length) return { ranges, askedHost: options.host };
    }
    return undefined;
  }

  /** ioredis knows how to reach the seeds: their forms, DNS and SRV records. */
  private async askSeeds(): Promise<SlotMap> {
    const cluster = this.template.duplicate([], {
      lazyConnect: true,
      enableReadyCheck: false,
      clusterRetryStrategy: () => null,
      redisOptions: { ...this.source.options, disconnectTimeout: 0, stringNumbers: false },
    });
    let cause: Error | undefined;
    cluster.on('error', () => {}).on('node error', (error: Error) => (cause = error));
    const visit = this.life.child();
    visit.onEnd(() => cluster.disconnect());
    const ask = async (): Promise<SlotMap> => {
      await cluster.connect();
      const nodes = cluster.nodes();
      for (const { options } of nodes) this.seedOptions.set(addressOf(options), options);
      return Promise.any(
        nodes.map(async (node) => ({
          ranges: (await node.call('cluster', 'slots')) as SlotRange[],
          askedHost: node.options.host,
        })),
      );
    };
    try {
      const map = await visit.within(10 * POLL_MS, ask());
      if (!map?.ranges.length) throw new Error('no node has named a primary');
      return map;
    } catch (error) {
      throw translate(cause ?? (error as Error), 'UNAVAILABLE');
    } finally {
      visit.end();
    }
  }

  private apply({ ranges, askedHost }: SlotMap): void {
    const previous = this.primaries;
    const current = new Map<string, Primary>();
    this.byAnnouncedAddress = new Map();
    this.owners.fill(undefined);
    for (const [first, last, [host, port, id]] of ranges) {
      const endpoint = this.translateAddress(host || askedHost, port);
      const address = addressOf(endpoint);
      const primary =
        current.get(address) ??
        previous.find((known) => known.address === address) ??
        this.createPrimary(
          { ...this.source.options, ...this.seedOptions.get(address), ...endpoint },
          id,
        );
      primary.id = id;
      current.set(address, primary);
      this.byAnnouncedAddress.set(`${host ?? ''}:${port}`, primary);
      this.owners.fill(primary, first, last + 1);
    }
    const added = [...current.values()].filter((primary) => !previous.includes(primary));
    const gone = previous.filter(({ address }) => !current.has(address));
    this.primaries = [...previous.filter(({ address }) => current.has(address)), ...added];
    // In this order the gaps of a failed primary and of its successor overlap, and come as one.
    for (const primary of added) {
      this.emit('added', primary, Math.max(0, this.confirmedAt - GOSSIP_MS));
    }
    for (const primary of gone) primary.life.end();
  }

  private translateAddress(host: string | undefined, port: number): RedisOptions {
    const { natMap } = this.template.options;
    const announced = `${host}:${port}`;
    const mapped = typeof natMap === 'function' ? natMap(announced) : natMap?.[announced];
    return mapped ?? { host, port };
  }
}
