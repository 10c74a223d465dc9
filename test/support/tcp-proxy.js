import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onCleanup } from './cleanup.js';
import { HOST, reservePort } from './ports.js';
import { ProxyLink } from './proxy-link.js';

const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

/**
 * @typedef {object} ProxyOptions
 * @property {(reply: Buffer) => Buffer} [rewrite] Changes each chunk that the server sends.
 * @property {string} [localAddress] The address of this machine from which the server is reached.
 */

/** Stands between clients and a server, to break the network in chosen ways. */
export class TcpProxy {
  host = HOST;
  /** Links that clients have opened so far, closed ones included. */
  acceptedCount = 0;

  #targets;
  #options;
  #reservation;
  #listener = createServer(SOCKET_OPTIONS, (socket) => this.#link(socket));
  /** @type {Set<ProxyLink>} */
  #links = new Set();
  #freezeNewLinks = false;
  #delayMs = 0;
  #drops = [];

  /**
   * @param {import('./redis-server.js').RedisServer} target
   * @param {ProxyOptions} [options]
   */
  static async start(target, options = {}) {
    const proxy = new TcpProxy(target, await reservePort(), options);
    onCleanup(() => proxy.stop());
    await proxy.accept();
    return proxy;
  }

  /**
   * @param {import('./redis-server.js').RedisServer} target
   * @param {{ port: number, release: () => void }} reservation
   * @param {ProxyOptions} options
   */
  constructor(target, reservation, options) {
    this.#targets = [target];
    this.#options = options;
    this.#reservation = reservation;
    this.port = reservation.port;
  }

  get url() {
    return this.#targets[0].url.replace(/\d+$/, String(this.port));
  }

  /** The ioredis options that reach the server through this proxy. */
  get connection() {
    return { ...this.#targets[0].connection, port: this.port };
  }

  get linkCount() {
    return this.#links.size;
  }

  /** New links lead to that server, as after a change of DNS, or to those servers by turns. */
  redirect(...targets) {
    this.#targets = targets;
  }

  /** Adds that much to the round trip of all links, current and new. */
  slowDown(roundTripMs) {
    this.#delayMs += roundTripMs / 2;
    for (const link of this.#links) link.delayMs = this.#delayMs;
  }

  /** Stops forwarding without closing. With `newLinks: false`, a client that reconnects is served. */
  freeze({ newLinks = true } = {}) {
    this.#freezeNewLinks = newLinks;
    for (const link of this.#links) link.freeze();
  }

  /**
   * As `freeze()`, for the current links of one kind only.
   * @param {'subscribers' | 'commands'} kind
   */
  freezeOnly(kind) {
    for (const link of this.#links)
      if (link.isSubscriber === (kind === 'subscribers')) link.freeze();
  }

  /** Forwards again, starting with what was held back. */
  thaw() {
    this.#freezeNewLinks = false;
    for (const link of this.#links) link.thaw();
  }

  /** Destroys the current links. */
  cut() {
    for (const link of this.#links) link.cut();
  }

  /** Refuses new links until `accept()`. The current ones stay. */
  refuse() {
    if (this.#listener.listening) this.#listener.close();
  }

  async accept() {
    if (this.#listener.listening) return;
    await once(this.#listener.listen(this.port, this.host), 'listening');
  }

  /**
   * Forwards the next request that matches, swallows its reply and cuts that link.
   * The matcher sees one chunk of bytes at a time, so it cannot see through TLS.
   * @param {string | RegExp | ((request: Buffer) => boolean)} matcher
   * @returns {Promise<void>} Settles once the server has run the request and the link is gone.
   */
  dropNextReply(matcher) {
    const matches = (request) => {
      if (typeof matcher === 'function') return matcher(request);
      if (typeof matcher === 'string') return request.includes(matcher);
      return matcher.test(request.toString());
    };
    return new Promise((resolve) => this.#drops.push({ matches, resolve }));
  }

  stop() {
    this.refuse();
    this.cut();
    this.#reservation.release();
  }

  #link(client) {
    const { host, port } = this.#targets[this.acceptedCount++ % this.#targets.length];
    const { localAddress, rewrite } = this.#options;
    const server = connect({ ...SOCKET_OPTIONS, host, port, localAddress });
    const link = new ProxyLink(client, server, (request) => this.#claimDrop(request), rewrite);
    link.delayMs = this.#delayMs;
    if (this.#freezeNewLinks) link.freeze();
    this.#links.add(link);
    void link.closed.then(() => this.#links.delete(link));
  }

  #claimDrop(request) {
    const index = this.#drops.findIndex(({ matches }) => matches(request));
    return index === -1 ? undefined : this.#drops.splice(index, 1)[0].resolve;
  }
}
