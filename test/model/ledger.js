// Looks into the ledger, whose format docs/ledger.md describes.
import slotOf from 'cluster-key-slot';
import { tagOf } from '../../lib/redis/slots.js';

/**
 * KEYS: a key; the records. Returns whether the key exists, whether its record agrees, and whether
 * the record is meant to outlive the key, as after an `expire()` that came just behind a DEL.
 */
const COMPARE = `
local call, key = redis.call, KEYS[1]
local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
local before, ttl, record = now(), call('PTTL', key), call('HGET', KEYS[2], key)
local exists = ttl ~= -2
if not record then return { exists, ttl < 0 } end
local deadline, state = struct.unpack('>dB', record)
if ttl < 0 then return { exists, false, not exists and state == 1 } end

local actual = redis.REDIS_VERSION_NUM and call('PEXPIRETIME', key) or now() == before and before + ttl
local agrees, kind, body = ttl > 0 and state == 0 and deadline == actual, record:sub(31, 31), record:sub(32)
if call('TYPE', key).ok == 'string' then
  agrees = agrees and kind == 's' and body == call('GET', key)
else
  local fields = kind == 'h' and cjson.decode(body) or {}
  agrees = agrees and #fields == call('HLEN', key)
  for _, pair in ipairs(fields) do agrees = agrees and call('HGET', key, pair[1]) == pair[2] end
end
return { true, agrees }
`;

export async function compareWithRecord(site, key) {
  const records = `keyspace:{${site.cluster ? tagOf(slotOf(key)) : 'all'}}/watching/records`;
  const [exists, agrees, isKept] = await site.send(key, 'EVAL', COMPARE, 2, key, records);
  return { exists: !!exists, agrees: !!agrees, isKept: !!isKept };
}

/** The ledger's keys that hold running work, or work that is due before the horizon. */
export async function unfinished(site, horizon) {
  const names = (await site.ledgerKeys()).filter((name) => /:(due|leases)$/.test(name));
  const counts = await Promise.all(names.map((key) => site.send(key, 'ZCOUNT', key, 0, horizon)));
  return names.filter((_, index) => counts[index] > 0);
}

/** The ledger's keys, other than the registry with its index, and tombstones. */
export async function leftovers(site) {
  return (await site.ledgerKeys()).filter((name) => !/^keyspace:\{groups\}|:fired$/.test(name));
}
