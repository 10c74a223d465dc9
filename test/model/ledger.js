// Looks into the ledger, whose format docs/internals/ledger.md describes.
import slotOf from 'cluster-key-slot';
import { tagOf } from '../../lib/redis/slots.js';
import { BEFORE_MS } from './plan.js';

/**
 * KEYS: a key; the bucket's values; the records of each group that watches. Returns whether the key
 * exists, whether its records agree, and whether one is meant to outlive the key, as after an
 * `expire()` that came just behind a DEL.
 */
const COMPARE = `
local call, key, EVICTED, REMINDED = redis.call, KEYS[1], 1, 4
local function now()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
local before, ttl = now(), call('PTTL', key)
local actual = redis.REDIS_VERSION_NUM and call('PEXPIRETIME', key) or now() == before and before + ttl

local function hasValue(body)
  local kind, value = body:sub(1, 1), body:sub(2)
  if kind:find('%u') then kind, value = kind:lower(), call('HGET', KEYS[2], body:sub(2, 21) .. key) end
  if call('TYPE', key).ok == 'string' then return kind == 's' and value == call('GET', key) end
  local at, count, field, content = 1, 0
  while kind == 'h' and at <= #value do
    field, content, at = struct.unpack('>I4c0I4c0', value, at)
    if call('HGET', key, field) ~= content then return false end
    count = count + 1
  end
  return count == call('HLEN', key)
end

local agrees, isKept = true, false
for i = 3, #KEYS do
  local record = call('HGET', KEYS[i], key)
  if record then
    local deadline, state, _, body = struct.unpack('>dBc21Bc0', record)
    -- The record of a reminder that has fired outlasts a PERSIST, and its own deadline.
    local isSpent = state >= REMINDED and (ttl == -1 or ttl == -2 and deadline < before)
    local isSame = ttl > 0 and state % REMINDED == 0 and deadline == actual and hasValue(body)
    agrees, isKept = agrees and (isSpent or isSame), isKept or ttl == -2 and state % REMINDED == EVICTED
  else
    agrees = agrees and ttl < 0
  end
end
return { ttl ~= -2, agrees, isKept }
`;

export async function compareWithRecord(site, key) {
  const base = `keyspace:{${site.cluster ? tagOf(slotOf(key)) : 'all'}}`;
  const keys = [key, base, `${base}/watching/records`, `${base}/remind/records`];
  const [exists, agrees, isKept] = await site.send(key, 'EVAL', COMPARE, keys.length, ...keys);
  return { exists: !!exists, agrees: !!agrees, isKept: !!isKept };
}

/** The ledger's keys that hold running work, or work that is due before the horizon. */
export async function unfinished(site, horizon) {
  const names = (await site.ledgerKeys()).filter((name) => /\/(due|leases)$/.test(name));
  const endFor = (name) => horizon + (name.endsWith('/remind/due') ? BEFORE_MS : 0);
  const counts = await Promise.all(
    names.map((key) => site.send(key, 'ZCOUNT', key, 0, endFor(key))),
  );
  return names.filter((_, index) => counts[index] > 0);
}

/**
 * What the ledger has besides the registry, the index, and what stays for 45 s: tombstones, and the
 * records of reminders that have fired.
 */
export async function leftovers(site, horizon) {
  const names = (await site.ledgerKeys()).filter(
    (name) => !/\{groups\}$|\/(fired|index)$/.test(name),
  );
  const found = names.map(async (name) => {
    const base = /^(.*\})(\/remind\/records)?$/.exec(name)?.[1];
    if (!base) return [name];
    const read = async (...command) => (await site.send(name, ...command)).map(String);
    const fields = await read('HKEYS', name);
    const spent = [];
    for (const key of await read('ZRANGEBYSCORE', `${base}/remind/fired`, 0, '+inf')) {
      if (await isSpent(site, base, key, horizon)) spent.push(key);
    }
    const isLeft = (field) => field !== base && !spent.some((key) => field.endsWith(key));
    return fields.filter(isLeft).map((field) => `${name} ${field}`);
  });
  return (await Promise.all(found)).flat();
}

async function isSpent(site, base, key, horizon) {
  const deadline = Number(await site.send(key, 'ZSCORE', `${base}/remind/fired`, key));
  return deadline < horizon || (await site.send(key, 'PTTL', key)) === -1;
}
