import { Redis, type RedisOptions } from 'ioredis';

/**
 * Where ioredis's defaults would do more than carry commands. The module logs in and reconnects
 * by itself, so that it knows of every break and no command runs twice.
 */
const BARE: RedisOptions = {
  lazyConnect: true,
  retryStrategy: null,
  disconnectTimeout: 0,
  enableReadyCheck: false,
  disableClientInfo: true,
  maintNotifications: 'disabled',
  protocol: 2,
};

/** A client for one socket. Of the app's options it takes only those that say how to open it. */
export function createClient(options: RedisOptions): Redis {
  const { host, port, path, family, tls, connectTimeout, keepAlive, noDelay } = options;
  // The app's own connector may read any of the options.
  const Connector = options.Connector?.bind(null, options);
  const socket = { host, port, path, family, tls, connectTimeout, keepAlive, noDelay, Connector };
  return new Redis({ ...socket, ...BARE });
}
