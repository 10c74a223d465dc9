// Runs apps of a release in this process, to record the ledgers that they write.
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { cleanup, RedisCluster, RedisServer, until } from '../support/index.js';
import { readKeys } from '../support/keys.js';
import { saveRecording } from './recordings.js';

/** @param {string} folder Where the release is installed and built. */
export function openRelease(folder) {
  const load = createRequire(resolve(folder, 'package.json'));
  load('reflect-metadata');
  const { NestFactory } = load('@nestjs/core');
  const { Cluster } = load('ioredis');
  const release = load('./dist/cjs/index.js');

  /** With `beforeMs`, a handler of reminders. */
  function provider(patterns, { beforeMs, ...durable }, body) {
    class Handler {
      handle(event) {
        return body(event);
      }
    }
    const descriptor = Object.getOwnPropertyDescriptor(Handler.prototype, 'handle');
    const decorate = beforeMs
      ? release.OnKeyExpiring(patterns, { beforeMs, durable })
      : release.OnKeyExpired(patterns, { durable });
    decorate(Handler.prototype, 'handle', descriptor);
    return Handler;
  }

  async function withApp(options, providers, use) {
    const imports = [release.KeyspaceNotificationsModule.forRoot(options)];
    const root = { module: class App {}, imports, providers };
    const app = await NestFactory.createApplicationContext(root, { logger: false });
    const groups = app.get(release.DurableGroups);
    const holds = (counts, group = 'orders') =>
      until(async () => {
        const stats = await groups.stats(group);
        return Object.entries(counts).every(([name, count]) => stats[name] === count);
      });
    return use(app.get(release.ExpiringKeys), holds, groups).finally(() => app.close());
  }

  /**
   * Writes `<site>.json` beside `url`, for each site.
   * @param write Fills the site's servers, and gives what is to be kept beside their keys.
   */
  async function record(sites, url, write) {
    for (const [name, { isCluster, keyPrefix, prefix }] of Object.entries(sites)) {
      const servers = await (isCluster ? RedisCluster : RedisServer).start();
      const connection = isCluster
        ? new Cluster(servers.seeds, { keyPrefix, lazyConnect: true })
        : { ...servers.connection, keyPrefix };
      const client = servers.client({ keyPrefix });
      const facts = await write({ connection, prefix }, client, { servers, keyPrefix });
      saveRecording(new URL(`${name}.json`, url), { ...facts, keys: await readKeys(servers) });
      await cleanup();
    }
  }

  return { load, release, provider, withApp, record };
}
