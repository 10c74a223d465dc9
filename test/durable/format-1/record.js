// Has release 0.1.0 write the ledgers in this folder, and notes what it says of them.
// Usage: node test/durable/format-1/record.js FOLDER, where that release is installed and built.
import { readKeys } from '../../support/keys.js';
import { openRelease } from '../recorder.js';
import { FAR, PAST, SITES, VALUES } from './ledgers.js';

const { load, provider, withApp, record } = openRelease(process.argv[2]);
const { decodeDeliveries } = load('./dist/cjs/durable/records.js');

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

await record(SITES, import.meta.url, async (options, client, { servers, keyPrefix }) => {
  const stats = await write(options, client);
  return { stats, ids: idsOf(await readKeys(servers), keyPrefix) };
});
