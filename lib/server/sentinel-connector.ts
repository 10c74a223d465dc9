import { type Redis, type RedisOptions, SentinelConnector } from 'ioredis';

/** By default ioredis stays deaf to failovers for a minute once its link to a Sentinel breaks. */
const RECONNECT_MS = 500;

interface Internals {
  connectToSentinel(endpoint: unknown, options?: RedisOptions): Redis;
}

/** ioredis's own leaves sockets and timers behind for seconds if a Sentinel does not answer. */
class TidyConnector extends SentinelConnector {
  private readonly clients: Redis[] = [];

  constructor(options: unknown) {
    super(options as RedisOptions);
    const internals = this as unknown as Internals;
    const connect = internals.connectToSentinel.bind(this);
    internals.connectToSentinel = (endpoint, overrides) => {
      const client = connect(endpoint, { ...overrides, disconnectTimeout: 0 });
      this.clients.push(client);
      return client;
    };
  }

  override disconnect(): void {
    super.disconnect();
    for (const client of this.clients.splice(0)) client.disconnect();
  }
}

/** The options, with what connections through Sentinel need on top. */
export function withSentinelOverrides(options: RedisOptions): RedisOptions {
  if (!options.sentinels || options.Connector) return options;
  return { ...options, Connector: TidyConnector, sentinelReconnectStrategy: () => RECONNECT_MS };
}
