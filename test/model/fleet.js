import { setTimeout as pause } from 'node:timers/promises';
import { TcpProxy, until } from '../support/index.js';
import { Instance } from '../support/instance.js';
import { choose, PATIENCE_MS } from './site.js';

const MOST_INSTANCES = 3;

function scanned(instance) {
  return until(async () => !(await instance.status()).scanning, { timeoutMs: PATIENCE_MS });
}

/** The processes of a run, and what can befall them: instances, and a service that only writes. */
export class Fleet {
  /** The instances that have booted and were not told to end. */
  #up = [];
  #all = [];
  #producer;
  #proxies = new Map();
  #site;
  #plan;

  static async start(site, plan) {
    const fleet = new Fleet(site, plan);
    await Promise.all([
      ...plan.instances.map((behaviour) => fleet.start({ behaviour })),
      fleet.#launch({ durable: [] }).then((producer) => (fleet.#producer = producer)),
    ]);
    // Only then does a group know all that happens to its keys.
    if (plan.isAlwaysHeard) await Promise.all(fleet.#up.map(scanned));
    return fleet;
  }

  constructor(site, plan) {
    this.#site = site;
    this.#plan = plan;
  }

  /** Any process that is up. */
  member(choice) {
    return choose([this.#producer, ...this.#up], choice);
  }

  calls() {
    return this.#all.flatMap((instance) => instance.calls());
  }

  /** Leaves at least one instance at work. A boot looks for the damage that no script meets. */
  async recover() {
    if (this.#plan.losesKeys) await this.downtime({});
    if (this.#up.length === 0) await this.start({});
  }

  async start({ behaviour }) {
    if (this.#up.length >= MOST_INSTANCES) return;
    // A lease that a slow machine let lapse would be a fault.
    const leaseMs = this.#plan.isFaultless ? PATIENCE_MS : 500;
    const settings = { leaseMs, attempts: 1000, backoffMs: 10 };
    const durable = this.#plan.groups.map((group) => ({ ...group, ...settings }));
    this.#up.push(await this.#launch({ durable, behaviour }));
  }

  async stop({ choice }) {
    await this.#retire(choose(this.#up, choice))?.stop();
  }

  /** In mid-handler, if a handler runs within `lastsMs`. */
  async kill({ choice, lastsMs }) {
    const isBusy = (instance) => instance.calls().some(({ outcome }) => !outcome);
    const busy = await until(() => this.#up.find(isBusy), { timeoutMs: lastsMs }).catch(() => {});
    await this.#retire(busy ?? choose(this.#up, choice))?.kill();
  }

  async downtime(event) {
    await Promise.all(this.#up.splice(0).map((instance) => instance.stop()));
    await this.start(event);
  }

  /** Replaces the instances one by one, while a backlog gathers. */
  async roll(event) {
    await this.#producer.groups('pause', 'watching');
    for (const old of this.#up.slice()) {
      await this.start(event);
      await this.#retire(old).stop();
    }
    await this.#producer.groups('resume', 'watching');
  }

  async blackout(event) {
    await Promise.all(this.#up.splice(0).map((instance) => instance.kill()));
    await this.start(event);
  }

  async freeze({ choice, lastsMs }) {
    const instance = choose(this.#up, choice);
    instance?.pause();
    await pause(lastsMs);
    instance?.resume();
  }

  async pauseGroup({ choice, lastsMs }) {
    const { group } = choose(this.#plan.groups, choice);
    await this.#producer.groups('pause', group);
    await pause(lastsMs);
    await this.#producer.groups('resume', group);
  }

  cut({ choice }) {
    this.#proxies.get(this.member(choice)).cut();
  }

  async outage({ choice, lastsMs }) {
    const proxy = this.#proxies.get(this.member(choice));
    proxy.refuse();
    proxy.cut();
    await pause(lastsMs);
    await proxy.accept();
  }

  async loseReply({ lastsMs }) {
    const proxies = [this.#producer, ...this.#up].map((member) => this.#proxies.get(member));
    const drops = proxies.map((proxy) => proxy.dropNextReply(/evalsha/i));
    await Promise.race([Promise.all(drops), pause(lastsMs)]);
  }

  #retire(instance) {
    this.#up = this.#up.filter((other) => other !== instance);
    return instance;
  }

  async #launch(options) {
    const { cluster, nodes } = this.#site;
    const proxy = this.#plan.kind === 'faults' ? await TcpProxy.start(nodes[0]) : undefined;
    const instance = await Instance.start({
      ...(cluster ? { seeds: cluster.seeds } : { connection: (proxy ?? nodes[0]).connection }),
      module: { bootTimeoutMs: PATIENCE_MS },
      program: this.#plan.program,
      ...options,
    });
    this.#all.push(instance);
    this.#proxies.set(instance, proxy);
    return instance;
  }
}
