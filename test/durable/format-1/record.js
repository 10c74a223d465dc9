// Has release 0.1.0 write the ledgers in this folder, and notes what it says of them.
// Usage: node test/durable/format-1/record.js FOLDER, where that release is installed and built.
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { cleanup, RedisCluster, RedisServer, until } from '../../support/index.js';
import { FAR, PAST, readKeys, SITES, VALUES } from './ledgers.js';

const load = createRequire(resolve(process.argv[2], 'package.json'));
load('reflect-metadata');
const { NestFactory } = load('@nestjs/core');
const { Cluster } = load('ioredis');
const old = load('./dist/cjs/index.js');
const { decodeDeliveries } = load('./dist/cjs/durable/records.js');

function provider(patterns, durable, body) {
  class Handler {
    handle(event) {
      return body(event);
    }
  }
  const descriptor = Object.getOwnPropertyDescriptor(Handler.prototype, 'handle');
  old.OnKeyExpired(patterns, { durable })(Handler.prototype, 'handle', descriptor);
  return Handler;
}

async function withApp(options, providers, use) {
  const imports = [old.KeyspaceNotificationsModule.forRoot(options)];
  const root = { module: class App {}, imports, providers };
  const app = await NestFactory.createApplicationContext(root, { logger: false });
  const groups = app.get(old.DurableGroups);
  const holds = (counts) =>
    until(async () => {
      const stats = await groups.stats('orders');
      return Object.entries(counts).every(([name, count]) => stats[name] === count);
    });
  return use(app.get(old.ExpiringKeys), holds, groups).finally(() => app.close());
}

async function write(options, client) {
  const [past, far] = [{ at: new Date(PAST) }, { at: new Date(FAR) }];
  const set = (keys, key, deadline) => keys.set(key, VALUES[key], deadline);
  const fail = () => Promise.reject(new Error('The database is away: ü'));
  const mails = provider(['mail:<id>', 'order:large'], { group: 'mails', watch: false }, fail);

  const first = provider(['order:<id>', 'gone:<id>'], { group: 'orders', attempts: 1 }, fail);
  await withApp(options, [first, mails], async (keys, holds) => {
    await set(keys, 'order:dead', past);
    for (const key of ['gone:1', 'mail:1', 'order:large']) await set(keys, key, far);
    await holds({ dead: 1 });
  });

  const durable = { group: 'orders', backoffMs: 3_600_000, leaseMs: 600_000 };
  const second = provider('order:<id>', durable, ({ key }) =>
    key === 'order:running' ? new Promise(() => {}) : fail(),
  );
  await withApp(options, [second], async (keys, holds) => {
    await keys.expire('gone:1', past);
    for (const key of ['order:retrying', 'order:running']) await set(keys, key, past);
    for (const key of ['order:pending', 'order:é', 'order:evicted']) await set(keys, key, far);
    await client.hset('order:hash', VALUES['order:hash']);
    await client.hset('order:large-hash', VALUES['order:large-hash']);
    await client.hset('order:bytes', Buffer.from([0xff, 0]), Buffer.from([0xfe, 0x7f, 0x22]));
    await client.rpush('order:list', 'has no value');
    for (const id of ['hash', 'large-hash', 'bytes', 'list']) {
      await client.pexpireat(`order:${id}`, FAR);
    }
    await holds({ scheduled: 9, due: 0, running: 1, dead: 2 });
  });

  return withApp(options, [], async (keys, holds, groups) => {
    await client.del('order:evicted');
    await keys.expire('order:evicted', far);
    await set(keys, 'order:due', past);
    await set(keys, 'order:overdue', { ttlMs: 50 });
    await holds({ due: 2 });
    return { orders: await groups.stats('orders'), mails: await groups.stats('mails') };
  });
}

/** The ids in the group `orders`, by key. */
function idsOf(keys, keyPrefix) {
  const fields = keys.filter(({ name }) => name.endsWith(':orders:records'));
  const entries = fields.flatMap(({ name, content }) =>
    content.flatMap(([field, bytes]) =>
      field.startsWith(name.slice(0, -'orders:records'.length))
        ? decodeDeliveries(Buffer.from(bytes, 'latin1'), keyPrefix.length)
        : [{ key: field.slice(keyPrefix.length), id: bytes.slice(9, 30) }],
    ),
  );
  return Object.fromEntries(
    entries.map(({ key, id }) => [Buffer.from(key, 'latin1').toString(), id]),
  );
}

for (const [name, { isCluster, keyPrefix, prefix }] of Object.entries(SITES)) {
  const servers = await (isCluster ? RedisCluster : RedisServer).start();
  const connection = isCluster
    ? new Cluster(servers.seeds, { keyPrefix, lazyConnect: true })
    : { ...servers.connection, keyPrefix };
  const stats = await write({ connection, prefix }, servers.client({ keyPrefix }));
  const keys = await readKeys(servers);
  const ledger = { recordedAt: Date.now(), stats, ids: idsOf(keys, keyPrefix), keys };
  // Bytes are written as the characters with their numbers.
  const escape = (char) => `\\u00${char.charCodeAt(0).toString(16)}`;
  const json = JSON.stringify(ledger).replace(/[\x7f-\xff]/g, escape);
  writeFileSync(new URL(`${name}.json`, import.meta.url), json);
  await cleanup();
}
