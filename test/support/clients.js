import { onCleanup } from './cleanup.js';

/** The ioredis clients that a fixture has handed out, to be closed with it. */
export class Clients {
  #open = new Set();

  /**
   * @template {import('ioredis').Redis | import('ioredis').Cluster} T
   * @param {T} client
   * @returns {T}
   */
  add(client) {
    // Outages are the point of many tests; commands still reject.
    client.on('error', () => {});
    this.#open.add(client);
    onCleanup(() => this.#close(client));
    return client;
  }

  closeAll() {
    for (const client of this.#open) this.#close(client);
  }

  #close(client) {
    if (this.#open.delete(client)) client.disconnect();
  }
}

/** ioredis otherwise keeps a timer for 2 s after closing a client whose server is down. */
export const CLOSE_AT_ONCE = { disconnectTimeout: 0 };
