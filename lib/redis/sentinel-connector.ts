import { type Redis, type RedisOptions, SentinelConnector } from 'ioredis';

/** By default ioredis stays deaf to failovers for a minute once its link to a Sentinel breaks. */
const RECONNECT_MS = 500;

type Endpoint = NonNullable<RedisOptions['sentinels']>[number];

interface Internals {
  sentinelIterator: { sentinels: Endpoint[] };
  /** The link that listens for failovers has options; one that asks for the primary has none. */
  connectToSentinel(endpoint: Endpoint, options?: RedisOptions): Redis;
}

const isSame = (a: Endpoint, b: Endpoint) => a.host === b.host && a.port === b.port;

/** The options, with what connections through Sentinel need on top. */
export function withSentinelOverrides(options: RedisOptions): RedisOptions {
  if (!options.sentinels || options.Connector) return options;
  // ioredis keeps what it learns of the Sentinels per client, and here each socket has its own.
  let known = options.sentinels;

  class Connector extends SentinelConnector {
    private readonly clients: Redis[] = [];

    constructor(own: unknown) {
      super({ ...(own as RedisOptions), sentinels: known });
      const internals = this as unknown as Internals;
      const connect = internals.connectToSentinel.bind(this);
      internals.connectToSentinel = (endpoint, overrides) => {
        // Those that were asked before this one have failed, and go to the back.
        const at = overrides ? 0 : known.indexOf(endpoint);
        if (at > 0) known = [...known.slice(at), ...known.slice(0, at)];
        const client = connect(endpoint, { ...overrides, disconnectTimeout: 0 });
        this.clients.push(client);
        return client;
      };
    }

    override async connect(...args: Parameters<SentinelConnector['connect']>) {
      const stream = await super.connect(...args);
      const { sentinels } = (this as unknown as Internals).sentinelIterator;
      known = [...known, ...sentinels.filter((found) => !known.some((e) => isSame(e, found)))];
      return stream;
    }

    /** ioredis's own leaves sockets and timers behind for seconds if a Sentinel does not answer. */
    override disconnect(): void {
      super.disconnect();
      for (const client of this.clients.splice(0)) client.disconnect();
    }
  }

  return { ...options, Connector, sentinelReconnectStrategy: () => RECONNECT_MS };
}
