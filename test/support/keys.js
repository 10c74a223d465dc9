// Every key of a server, a Sentinel set or a Cluster. Text has one character for each byte.

const READS = {
  none: ['EXISTS'],
  string: ['GET'],
  list: ['LRANGE', 0, -1],
  hash: ['HGETALL'],
  zset: ['ZRANGE', 0, -1, 'WITHSCORES'],
};

/** Before Redis 7 a deadline is exact only if the clock stands still while the TTL is read. */
const DEADLINE = `
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
while true do
  local before, ttl = now(), redis.call('PTTL', KEYS[1])
  if ttl < 0 then return false end
  if redis.REDIS_VERSION_NUM then return redis.call('PEXPIRETIME', KEYS[1]) end
  if now() == before then return before + ttl end
end`;

export const bytes = (text) => Buffer.from(text, 'latin1');
const pairsOf = (list) => list.flatMap((item, at) => (at % 2 ? [] : [[item, list[at + 1]]]));

/** @returns {Promise<import('./redis-server.js').RedisServer[]>} */
export async function primariesOf(servers) {
  return servers.primaries?.() ?? [(await servers.primary?.()) ?? servers];
}

/**
 * The keys are read one by one, so they need not fit together while somebody writes.
 * @returns {Promise<{ name: string, type: string, expiresAt?: number, content: any[] }[]>}
 */
export async function readKeys(servers, pattern = '*') {
  const keys = [];
  for (const { admin } of await primariesOf(servers)) {
    const names = await admin.keysBuffer(pattern);
    keys.push(...(await Promise.all(names.map((name) => readKey(admin, name)))));
  }
  return keys.filter(({ type }) => type !== 'none').sort((a, b) => (a.name < b.name ? -1 : 1));
}

export async function writeKeys(client, keys) {
  for (const { name, type, expiresAt, content } of keys) {
    const key = bytes(name);
    for (const item of content) {
      if (type === 'string') await client.set(key, bytes(item));
      if (type === 'list') await client.rpush(key, bytes(item));
      if (type === 'hash') await client.hset(key, bytes(item[0]), bytes(item[1]));
      if (type === 'zset') await client.zadd(key, item[1], bytes(item[0]));
    }
    if (expiresAt) await client.pexpireat(key, expiresAt);
  }
}

/** Gives how many keys there were. */
export async function deleteKeys(servers, pattern) {
  let count = 0;
  for (const { admin } of await primariesOf(servers)) {
    for (const name of await admin.keysBuffer(pattern)) count += await admin.del(name);
  }
  return count;
}

async function readKey(admin, name) {
  const type = await admin.type(name);
  const [command, ...args] = READS[type];
  const reply = await admin.callBuffer(command, name, ...args);
  const items = [reply ?? []].flat(2).map((item) => item.toString('latin1'));
  const content = type === 'hash' || type === 'zset' ? pairsOf(items) : items;
  const expiresAt = await admin.eval(DEADLINE, 1, name);
  return { name: name.toString('latin1'), type, content, ...(expiresAt && { expiresAt }) };
}
