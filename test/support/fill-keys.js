// Small enough that one script does not hold the server for long.
const BATCH = 10_000;

const FILL = `
local prefix, value, ttl = ARGV[1], ARGV[2], ARGV[3]
for i = tonumber(ARGV[4]), tonumber(ARGV[5]) do
  redis.call('SET', prefix .. i, value, 'PX', ttl)
end`;

/**
 * Writes the keys `<prefix>0` to `<prefix><count - 1>`, each with a TTL, on one server.
 * @param {import('ioredis').Redis} client
 * @param {number} count
 * @param {{ prefix?: string, ttlMs?: number, value?: string }} [options]
 */
export async function fillKeys(client, count, options = {}) {
  const { prefix = 'filler:', ttlMs = 3_600_000, value = 'x' } = options;
  for (let first = 0; first < count; first += BATCH) {
    await client.eval(FILL, 0, prefix, value, ttlMs, first, Math.min(first + BATCH, count) - 1);
  }
}
