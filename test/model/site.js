import { readdirSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import slotOf from 'cluster-key-slot';
import { caughtUp, RedisCluster, RedisServer, toArgs, until } from '../support/index.js';
import { deleteKeys } from '../support/keys.js';
import { MOVING_TAGS } from './plan.js';

const CLIENT_NAME = 'model';
const NOT_RUN = /^(MOVED|ASK|TRYAGAIN|CLUSTERDOWN|LOADING|READONLY|UNBLOCKED) /;
export const PATIENCE_MS = 60_000;
const MB = 2 ** 20;
const LEDGER_PARTS = ['records', 'values', 'due', 'leases', 'records', 'aside', 'fired', 'index'];

/** The Redis of a run, standalone or Cluster: plain access to it, and what can befall it. */
export class Site {
  /** @type {import('./model.js').Span[]} When Redis evicted every key that had a TTL. */
  evictions = [];
  /** @type {import('./damage.js').Damage[]} */
  damages = [];
  #clients = new Map();
  #owners = new Map();

  static async start({ isCluster, hasReplicas }) {
    // Every acknowledged write has reached the kernel, and so outlives the process.
    const aof = { appendonly: 'yes', appendfsync: 'no', 'auto-aof-rewrite-percentage': 0 };
    const args = hasReplicas ? [] : toArgs(aof);
    if (!isCluster) return new Site([await RedisServer.start({ args })]);
    // Only the run's own events change roles, however slow the machine is.
    const options = { args, replicas: Number(hasReplicas), nodeTimeoutMs: PATIENCE_MS };
    const cluster = await RedisCluster.start(options);
    return new Site(cluster.nodes, cluster);
  }

  constructor(nodes, cluster) {
    this.nodes = nodes;
    this.cluster = cluster;
    this.servers = cluster ?? nodes[0];
  }

  /** The server's clock, in whole milliseconds. */
  async now() {
    const read = async () => this.nodes.find((node) => node.running).call('TIME');
    const [seconds, micros] = await read().catch(() => until(read, { timeoutMs: PATIENCE_MS }));
    return Number(seconds) * 1000 + Math.floor(micros / 1000);
  }

  /**
   * Runs a command, at most once, on the node that has the key. Strings in the reply are Buffers.
   * Rejects with the code `OUTCOME_UNKNOWN` if the reply is lost.
   */
  async send(key, command, ...args) {
    const slot = slotOf(key);
    for (const giveUpAt = performance.now() + PATIENCE_MS; performance.now() < giveUpAt;) {
      const owner = this.#owners.get(slot);
      const client = this.#clientOf(owner?.running ? owner : this.nodes.find((n) => n.running));
      try {
        if (client?.status === 'ready') return await client.callBuffer(command, ...args);
      } catch (error) {
        if (error.name !== 'ReplyError') throw Object.assign(error, { code: 'OUTCOME_UNKNOWN' });
        if (!NOT_RUN.test(error.message)) throw error;
        const port = Number(/^MOVED .*:(\d+)$/.exec(error.message)?.[1]);
        const named = this.nodes.find((node) => node.port === port);
        if (named) this.#owners.set(slot, named);
      }
      await pause(5);
    }
    throw new Error(`No node would run ${command} on ${key}`);
  }

  /** The names of the module's own keys. */
  async ledgerKeys() {
    const primaries = (await this.cluster?.primaries()) ?? this.nodes;
    return (await Promise.all(primaries.map((node) => node.call('KEYS', 'keyspace:*')))).flat();
  }

  async crashServer({ lastsMs }) {
    await this.nodes[0].kill();
    await pause(lastsMs);
    await this.nodes[0].restart();
  }

  /** A server crashes, and comes back without its last writes, confirmed or not. */
  async loseTail({ choice, lastsMs }) {
    const node = choose(this.nodes, choice);
    const names = readdirSync(node.dir, { recursive: true });
    const file = join(
      node.dir,
      names.find((name) => name.endsWith('.aof')),
    );
    const from = await this.now();
    const { size } = statSync(file);
    await pause(lastsMs / 2);
    await node.kill();
    // The servers go by this machine's clock.
    this.damages.push({ what: 'lost tail', span: { from, to: Date.now() }, losesEntries: true });
    truncateSync(file, size);
    await node.restart();
    await this.cluster?.settled();
  }

  /** Somebody deletes one kind of key in every bucket: of all groups, or of one. */
  async deleteLedgerKeys({ choice }) {
    const part = choose(LEDGER_PARTS, choice);
    const group = choose(['*', 'watching', 'remind', 'blind'], choice >> 3);
    // These match every bucket's tag, and not the registry's.
    const patterns =
      part === 'values' ? ['{?}', '{??}', '{???}', '{????}'] : [`*/${group}/${part}`];
    for (const pattern of patterns) await deleteKeys(this.servers, `keyspace:${pattern}`);
    const span = { from: 0, to: await this.now() };
    this.damages.push({
      what: `deletion of ${group}/${part}`,
      span,
      losesEntries: part === 'records',
    });
  }

  async evict() {
    const from = await this.now();
    const setting = (name, value) => ['config', 'set', name, value];
    // Redis reads them in one go, so no other command meets the limit.
    await this.nodes[0].admin
      .pipeline([
        setting('maxmemory-eviction-tenacity', 100),
        setting('maxmemory-policy', 'volatile-random'),
        setting('maxmemory', 1),
        ['ping'],
        setting('maxmemory', 0),
        setting('maxmemory-policy', 'noeviction'),
      ])
      .exec();
    this.evictions.push({ from, to: await this.now() });
  }

  /** Another app takes all the memory for a while. */
  async fill({ lastsMs }) {
    const [node] = this.nodes;
    await node.call('SETRANGE', 'ballast', 32 * MB, 'x');
    await node.call('CONFIG', 'SET', 'maxmemory', 24 * MB);
    await pause(lastsMs);
    await node.call('CONFIG', 'SET', 'maxmemory', 0);
    await node.call('DEL', 'ballast');
  }

  async killLinks({ choice }) {
    const node = choose(await this.cluster.primaries(), choice);
    const own = await node.call('CLIENT', 'ID');
    const list = await node.call('CLIENT', 'LIST', 'TYPE', choose(['pubsub', 'normal'], choice));
    for (const [line, id] of list.matchAll(/^id=(\d+) .*/gm)) {
      if (Number(id) === own || line.includes(` name=${CLIENT_NAME} `)) continue;
      await node.call('CLIENT', 'KILL', 'ID', id);
    }
  }

  async failover({ choice }) {
    await this.cluster.failover(choose(await this.cluster.replicas(), choice));
  }

  /** Only what Redis keeps is promised, so the replica has every write before the kill. */
  async killPrimary({ choice }) {
    const replica = choose(await this.cluster.replicas(), choice);
    const primary = await this.cluster.primaryOf(replica);
    await caughtUp(replica, primary);
    await primary.call('CLIENT', 'PAUSE', PATIENCE_MS, 'WRITE');
    await caughtUp(replica, primary);
    await this.#replace(primary, replica);
  }

  async stallReplica({ choice, lastsMs }) {
    const replica = choose(await this.cluster.replicas(), choice);
    replica.pause();
    await pause(lastsMs);
    replica.resume();
  }

  /**
   * A replica loses its link, and later takes over without what it has missed. Only one of the
   * first: a primary that has just taken over has had no replica to wait for.
   */
  async loseUnreplicated({ choice, lastsMs }) {
    const first = (await this.cluster.replicas()).filter((node) => this.nodes.indexOf(node) >= 3);
    if (first.length === 0) return;
    const replica = choose(first, choice);
    const primary = await this.cluster.primaryOf(replica);
    await replica.call('CONFIG', 'SET', 'masterauth', 'wrong');
    await replica.call('CONFIG', 'SET', 'masteruser', 'nobody');
    await replica.call('CLIENT', 'KILL', 'TYPE', 'master');
    await pause(lastsMs);
    await this.#replace(primary, replica);
  }

  /** Moves three slots with stories in them, and now and then the registry's. */
  async reshard({ choice, lastsMs }) {
    const tags = [0, 1, 2].map((offset) => choose([...MOVING_TAGS, 'groups'], choice + offset));
    const target = choose(await this.cluster.primaries(), choice >> 4);
    const slots = tags.map((tag) => slotOf(tag));
    await this.cluster.moveSlots(slots, target, { midway: () => pause(lastsMs / 8) });
  }

  /** Many slots stay MIGRATING with all their keys, and then with none. */
  async holdSlots({ choice, lastsMs }) {
    const target = choose(await this.cluster.primaries(), choice);
    const holds = { begun: () => pause(200 + lastsMs), midway: () => pause(lastsMs / 8) };
    await Promise.all(
      MOVING_TAGS.map((tag) => this.cluster.moveSlots([slotOf(tag)], target, holds)),
    );
  }

  async #replace(primary, replica) {
    await primary.kill();
    await this.cluster.failover(replica);
    await primary.restart();
    await caughtUp(primary, replica);
    await this.cluster.settled();
  }

  #clientOf(node) {
    if (node && !this.#clients.has(node)) {
      const atMostOnce = { maxRetriesPerRequest: 0, autoResendUnfulfilledCommands: false };
      const options = { ...atMostOnce, enableOfflineQueue: false, connectionName: CLIENT_NAME };
      this.#clients.set(node, node.client(options));
    }
    return this.#clients.get(node);
  }
}

export function choose(items, choice) {
  return items[choice % items.length];
}
