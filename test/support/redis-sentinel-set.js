import { Redis } from 'ioredis';
import { onCleanup } from './cleanup.js';
import { Clients, CLOSE_AT_ONCE } from './clients.js';
import { RedisServer } from './redis-server.js';
import { caughtUp } from './replication.js';
import { until } from './until.js';

const TIMEOUT_MS = 30_000;

/**
 * @typedef {object} SentinelSetOptions
 * @property {number} [sentinels] Default 1.
 * @property {number} [replicas] Default 1.
 * @property {number} [downAfterMs] Default 1000.
 * @property {string[]} [args] For the primary and the replica.
 * @property {boolean} [tls] For the Sentinels too.
 * @property {string} [password] Of the primary and the replica.
 */

/** A real primary and its replicas, watched by Sentinels. */
export class RedisSentinelSet {
  name = 'main';
  /** @type {RedisServer[]} The first primary, then its replicas. */
  nodes = [];
  /** @type {RedisServer[]} */
  sentinels = [];

  #clients = new Clients();

  /** @param {SentinelSetOptions} [options] */
  static async start(options = {}) {
    const set = new RedisSentinelSet();
    onCleanup(() => set.stop());
    await set.#form(options);
    return set;
  }

  /**
   * The ioredis options that find the primary through the Sentinels.
   * @returns {import('ioredis').RedisOptions}
   */
  get connection() {
    const { password, tls } = this.nodes[0].connection;
    return {
      name: this.name,
      sentinels: this.sentinels.map(({ host, port }) => ({ host, port })),
      ...(password && { password }),
      ...(tls && { tls, sentinelTLS: tls, enableTLSForSentinelMode: true }),
    };
  }

  /**
   * A new client that follows failovers, closed with the set.
   * @param {import('ioredis').RedisOptions} [options]
   * @returns {Redis}
   */
  client(options = {}) {
    return this.#clients.add(
      new Redis({ ...this.connection, ...CLOSE_AT_ONCE, failoverDetector: true, ...options }),
    );
  }

  /**
   * The node that Sentinel names as primary now.
   * @returns {Promise<RedisServer>}
   */
  async primary() {
    const [, port] = await this.#sentinel.call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', this.name);
    return this.nodes.find((node) => node.port === Number(port));
  }

  /** @returns {Promise<RedisServer>} */
  async replica() {
    const primary = await this.primary();
    return this.nodes.find((node) => node !== primary);
  }

  /**
   * Runs `SENTINEL FAILOVER`, and gives the new primary once Sentinel has switched.
   * Sentinel demotes the old one about 10 s later, and a second failover waits for that.
   */
  async failover() {
    const [primary, replica] = [await this.primary(), await this.replica()];
    await caughtUp(replica, primary);
    // Refused until Sentinel's own view of the replica is up to date.
    await until(() => this.#sentinel.call('SENTINEL', 'FAILOVER', this.name), {
      timeoutMs: TIMEOUT_MS,
      intervalMs: 100,
      message: 'Sentinel to accept a failover',
    });
    return this.switchedFrom(primary);
  }

  /** Kills the primary once its writes are replicated, and gives the new one after the switch. */
  async killPrimary() {
    const [primary, replica] = [await this.primary(), await this.replica()];
    await caughtUp(replica, primary);
    await primary.kill();
    return this.switchedFrom(primary);
  }

  /**
   * Gives the new primary once Sentinel has told its clients.
   * @param {RedisServer} old
   */
  async switchedFrom(old) {
    // `GET-MASTER-ADDR-BY-NAME` changes earlier, before clients are told with `+switch-master`.
    await until(
      async () => {
        const state = await this.#sentinel.call('SENTINEL', 'MASTER', this.name);
        return Number(field(state, 'port')) !== old.port;
      },
      { timeoutMs: TIMEOUT_MS, message: `Sentinel to switch from ${old.port}` },
    );
    return this.primary();
  }

  async stop() {
    this.#clients.closeAll();
    await Promise.all([...this.sentinels, ...this.nodes].map((server) => server.stop()));
  }

  get #sentinel() {
    return this.sentinels.find((sentinel) => sentinel.running);
  }

  /** @param {SentinelSetOptions} options */
  async #form({ sentinels = 1, replicas = 1, downAfterMs = 1000, args = [], tls, password }) {
    const primary = await RedisServer.start({ args, tls, password });
    const replicaOf = ['--replicaof', primary.host, String(primary.port)];
    this.nodes.push(primary);
    while (this.nodes.length <= replicas) {
      this.nodes.push(await RedisServer.start({ args: [...replicaOf, ...args], tls, password }));
    }
    // Sentinel looks for replicas at its start, and then only every 10 s.
    for (const replica of this.nodes.slice(1)) await caughtUp(replica, primary);

    const quorum = Math.floor(sentinels / 2) + 1;
    const sentinelConfig = [
      `sentinel monitor ${this.name} ${primary.host} ${primary.port} ${quorum}`,
      `sentinel down-after-milliseconds ${this.name} ${downAfterMs}`,
      `sentinel failover-timeout ${this.name} 5000`,
      password ? `sentinel auth-pass ${this.name} ${JSON.stringify(password)}\n` : '',
    ].join('\n');
    while (this.sentinels.length < sentinels) {
      this.sentinels.push(await RedisServer.start({ sentinelConfig, tls }));
    }

    for (const sentinel of this.sentinels) {
      await until(
        async () => {
          const seen = await sentinel.call('SENTINEL', 'REPLICAS', this.name);
          const peers = await sentinel.call('SENTINEL', 'SENTINELS', this.name);
          // Clients pass over a peer that is known but not yet connected.
          const linked = peers.filter((peer) => !field(peer, 'flags').includes('disconnected'));
          const ready = seen.filter((replica) => field(replica, 'master-link-status') === 'ok');
          return ready.length === replicas && linked.length === sentinels - 1;
        },
        { timeoutMs: TIMEOUT_MS, message: 'Sentinel to see the replicas and its peers' },
      );
    }
  }
}

function field(pairs, name) {
  return pairs[pairs.indexOf(name) + 1];
}
