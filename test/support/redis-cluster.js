import { Cluster } from 'ioredis';
import { onCleanup } from './cleanup.js';
import { Clients, CLOSE_AT_ONCE } from './clients.js';
import { RedisServer, toArgs } from './redis-server.js';
import { caughtUp, isPrimary } from './replication.js';
import { serverVersion } from './server-binary.js';
import { until } from './until.js';

const PRIMARIES = 3;
const SLOTS = 16_384;
const TIMEOUT_MS = 30_000;

/**
 * @typedef {object} ClusterOptions
 * @property {number} [replicas] For each primary. Default 0.
 * @property {number} [nodeTimeoutMs] Default 2000: shorter gives false failovers on a busy machine.
 * @property {string[]} [args] For every node.
 * @property {boolean} [tls]
 * @property {string} [password]
 */

/** A real cluster of three primaries. Each node is a `RedisServer`, to kill and restart at will. */
export class RedisCluster {
  /** @type {RedisServer[]} The first primaries, then their replicas, then any added later. */
  nodes = [];

  #options;
  #clients = new Clients();
  /** @type {Map<RedisServer, string>} */
  #ids = new Map();

  /** @param {ClusterOptions} [options] */
  static async start(options = {}) {
    const cluster = new RedisCluster(options);
    await cluster.#form();
    return cluster;
  }

  /** @param {ClusterOptions} options */
  constructor(options) {
    this.#options = options;
    onCleanup(() => this.stop());
  }

  get seeds() {
    return this.nodes.map(({ host, port }) => ({ host, port }));
  }

  /**
   * A new client, closed with the cluster.
   * @param {import('ioredis').ClusterOptions} [options]
   * @param {Array<{ host: string, port: number }>} [seeds]
   * @returns {Cluster}
   */
  client(options = {}, seeds = this.seeds) {
    const { password, tls } = this.nodes[0].connection;
    const redisOptions = { password, tls, ...CLOSE_AT_ONCE, ...options.redisOptions };
    return this.#clients.add(new Cluster(seeds, { ...options, redisOptions }));
  }

  /** The running nodes that are primaries now. */
  async primaries() {
    const running = this.#running;
    const roles = await Promise.all(running.map(isPrimary));
    return running.filter((_, index) => roles[index]);
  }

  /** The running nodes that are replicas now. */
  async replicas() {
    const primaries = await this.primaries();
    return this.#running.filter((node) => !primaries.includes(node));
  }

  /** @param {RedisServer} replica */
  async primaryOf(replica) {
    const [role, , port] = await replica.call('ROLE');
    if (role !== 'slave') throw new Error(`The node on port ${replica.port} is not a replica.`);
    return this.#nodeOn(port);
  }

  /**
   * @param {string | Buffer} key
   * @returns {Promise<number>}
   */
  slotOf(key) {
    return this.#running[0].call('CLUSTER', 'KEYSLOT', key);
  }

  /** @param {number} slot */
  async ownerOf(slot) {
    const ranges = await this.#running[0].call('CLUSTER', 'SLOTS');
    const [, , [, port]] = ranges.find(([first, last]) => first <= slot && slot <= last);
    return this.#nodeOn(port);
  }

  /**
   * Promotes a replica with `CLUSTER FAILOVER`, and waits until all nodes agree.
   * @param {RedisServer} replica
   */
  async failover(replica) {
    const primary = await this.primaryOf(replica);
    if (primary.running) await caughtUp(replica, primary);
    await replica.call('CLUSTER', 'FAILOVER', ...(primary.running ? [] : ['FORCE']));
    await until(() => isPrimary(replica), {
      timeoutMs: TIMEOUT_MS,
      message: `the promotion of ${replica.port}`,
    });
    await this.settled();
  }

  /** Adds a primary that has no slots yet. */
  async addPrimary() {
    const node = await this.#startNode();
    await this.#introduce();
    await this.settled();
    return node;
  }

  /**
   * Moves slots and their keys with `MIGRATE`, one at a time, and waits until all nodes agree.
   * @param {Iterable<number>} slots
   * @param {RedisServer} target
   * @param {Record<'begun' | 'midway', (slot: number) => unknown>} [options] Each is optional, and
   *   awaited while a slot is MIGRATING: `begun` before its keys move, and `midway` afterwards.
   */
  async moveSlots(slots, target, { begun, midway } = {}) {
    const primaries = await this.primaries();
    for (const slot of slots) {
      const source = await this.ownerOf(slot);
      if (source === target) continue;
      await target.call('CLUSTER', 'SETSLOT', slot, 'IMPORTING', this.#ids.get(source));
      await source.call('CLUSTER', 'SETSLOT', slot, 'MIGRATING', this.#ids.get(target));
      await begun?.(slot);
      await this.#migrateKeys(slot, source, target);
      await midway?.(slot);
      // The target goes first, so that the slot is never without an owner.
      for (const node of new Set([target, source, ...primaries])) {
        await node.call('CLUSTER', 'SETSLOT', slot, 'NODE', this.#ids.get(target));
      }
    }
    await this.settled();
  }

  /**
   * Moves one slot by atomic slot migration (Redis 8.4, Valkey 9), and waits until all nodes agree.
   * @param {number} slot
   * @param {RedisServer} target
   */
  async moveSlotAtomically(slot, target) {
    if (target.isValkey) {
      const source = await this.ownerOf(slot);
      const id = this.#ids.get(target);
      await source.call('CLUSTER', 'MIGRATESLOTS', 'SLOTSRANGE', slot, slot, 'NODE', id);
    } else {
      await target.call('CLUSTER', 'MIGRATION', 'IMPORT', slot, slot);
    }
    await until(async () => (await this.ownerOf(slot)) === target, {
      timeoutMs: TIMEOUT_MS,
      message: `slot ${slot} to reach ${target.port}`,
    });
    await this.settled();
  }

  /** Waits until all running nodes report `ok` and agree on running owners for all slots. */
  async settled() {
    await until(
      async () => {
        const views = await Promise.all(this.#running.map((node) => this.#slotOwnersSeenBy(node)));
        return views.every((view) => view !== undefined && view === views[0]);
      },
      { timeoutMs: TIMEOUT_MS, intervalMs: 25, message: 'the cluster to settle' },
    );
  }

  async stop() {
    this.#clients.closeAll();
    await Promise.all(this.nodes.map((node) => node.stop()));
  }

  get #running() {
    return this.nodes.filter((node) => node.running);
  }

  /** @returns {RedisServer} */
  #nodeOn(port) {
    return this.nodes.find((node) => node.port === port);
  }

  async #form() {
    const count = PRIMARIES * (1 + (this.#options.replicas ?? 0));
    for (let index = 0; index < count; index++) {
      const node = await this.#startNode();
      // Distinct epochs spare the nodes a round of conflict resolution.
      await node.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
      if (index < PRIMARIES) await node.call('CLUSTER', 'ADDSLOTS', ...shareOfSlots(index));
    }
    await this.#introduce();

    await Promise.all(
      this.nodes.slice(PRIMARIES).map(async (replica, index) => {
        const primary = this.nodes[index % PRIMARIES];
        await replica.call('CLUSTER', 'REPLICATE', this.#ids.get(primary));
        await caughtUp(replica, primary);
      }),
    );
    await this.#everyNodeSees('every replica', async (node) => {
      const ranges = await node.call('CLUSTER', 'SLOTS');
      return ranges.flatMap((range) => range.slice(2)).length === count;
    });
    await this.settled();
  }

  async #startNode() {
    const { args = [], nodeTimeoutMs = 2000, tls, password } = this.#options;
    const clusterArgs = toArgs({
      'cluster-enabled': 'yes',
      'cluster-node-timeout': nodeTimeoutMs,
      // Roles change only when a test asks for it, and then any replica may take over.
      ...(serverVersion.atLeast('6.2') && { 'cluster-allow-replica-migration': 'no' }),
      'cluster-replica-validity-factor': 0,
      // `CLUSTER SLOTS` hides a replica until something has been replicated to it.
      'repl-ping-replica-period': 1,
    });
    const node = await RedisServer.start({ args: [...clusterArgs, ...args], tls, password });
    this.#ids.set(node, await node.call('CLUSTER', 'MYID'));
    this.nodes.push(node);
    return node;
  }

  /** Every pair meets directly, which is quicker than gossip. */
  async #introduce() {
    const running = this.#running;
    for (const [index, node] of running.entries()) {
      for (const { host, port } of running.slice(0, index)) {
        await node.call('CLUSTER', 'MEET', host, port);
      }
    }
    await this.#everyNodeSees('every other', async (node) => {
      const known = await node.call('CLUSTER', 'NODES');
      return running.every((other) => known.includes(this.#ids.get(other)));
    });
  }

  async #everyNodeSees(what, sees) {
    await until(async () => (await Promise.all(this.#running.map(sees))).every(Boolean), {
      timeoutMs: TIMEOUT_MS,
      intervalMs: 25,
      message: `every node to see ${what}`,
    });
  }

  async #slotOwnersSeenBy(node) {
    if (!(await node.call('CLUSTER', 'INFO')).includes('cluster_state:ok')) return undefined;
    const ranges = await node.call('CLUSTER', 'SLOTS');
    const owners = ranges.map(([first, last, [, port]]) => ({ first, last, port }));
    if (!owners.every(({ port }) => this.#nodeOn(port).running)) return undefined;
    return JSON.stringify(owners.sort((a, b) => a.first - b.first));
  }

  async #migrateKeys(slot, source, target) {
    const { password } = this.#options;
    const options = ['REPLACE', ...(password ? ['AUTH', password] : [])];
    for (;;) {
      const keys = await source.admin.callBuffer('CLUSTER', 'GETKEYSINSLOT', slot, 100);
      if (keys.length === 0) return;
      await source.call(
        'MIGRATE',
        target.host,
        target.port,
        '',
        0,
        5000,
        ...options,
        'KEYS',
        ...keys,
      );
    }
  }
}

function shareOfSlots(index) {
  const [first, end] = [index, index + 1].map((n) => Math.round((n * SLOTS) / PRIMARIES));
  return Array.from({ length: end - first }, (_, offset) => first + offset);
}
