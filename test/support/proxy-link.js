import { setTimeout as pause } from 'node:timers/promises';

/** One client's connection through a `TcpProxy`. */
export class ProxyLink {
  /** Whether the client has asked for a subscription. It cannot be told through TLS. */
  isSubscriber = false;
  /** For how long all bytes are held back, in each direction. Lowering it would reorder them. */
  delayMs = 0;

  #client;
  #server;
  #frozen;
  #replyDropped;

  /**
   * @param {import('node:net').Socket} client
   * @param {import('node:net').Socket} server
   * @param {(request: Buffer) => (() => void) | undefined} claimDrop Gives a callback if this
   *   request's reply is to be dropped.
   * @param {(reply: Buffer) => Buffer} [rewrite]
   */
  constructor(client, server, claimDrop, rewrite = (reply) => reply) {
    this.#client = client;
    this.#server = server;
    /** Settles when both sockets have closed. */
    this.closed = Promise.all([client, server].map(closeOf));

    void this.#forward(client, server, (request) => {
      this.isSubscriber ||= /^p?subscribe\r$/im.test(request.toString('latin1'));
      this.#replyDropped ??= claimDrop(request);
      return request;
    });
    void this.#forward(server, client, (reply) => {
      if (!this.#replyDropped) return rewrite(reply);
      client.destroy();
      // The reply may be to an earlier command. A half-close lets the server finish the rest.
      server.end();
      return undefined;
    });
    void this.closed.then(() => this.#replyDropped?.());
  }

  freeze() {
    if (this.#frozen) return;
    let release;
    const thawed = new Promise((resolve) => {
      release = resolve;
    });
    this.#frozen = { thawed, release };
  }

  thaw() {
    this.#frozen?.release();
    this.#frozen = undefined;
  }

  cut() {
    this.#client.destroy();
    this.#server.destroy();
    this.thaw();
  }

  /** A frozen link holds back closes too, as a dead network does. */
  async #forward(from, to, pass) {
    try {
      for await (const chunk of from.iterator({ destroyOnReturn: false })) {
        await this.#frozen?.thawed;
        const passed = pass(chunk);
        if (!passed) continue;
        // Not awaited, since a long link carries many chunks at once.
        if (this.delayMs > 0) setTimeout(() => to.write(passed), this.delayMs);
        else await new Promise((resolve) => to.write(passed, resolve));
      }
      if (this.delayMs > 0) await pause(this.delayMs);
      await this.#frozen?.thawed;
      to.end();
    } catch {
      await this.#frozen?.thawed;
      if (this.#replyDropped) to.end();
      else this.cut();
    }
  }
}

function closeOf(socket) {
  // Errors end the socket, which `#forward` sees.
  socket.on('error', () => {});
  return new Promise((resolve) => socket.once('close', resolve));
}
