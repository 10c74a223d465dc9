import { Script } from '../../redis/script.js';

/** Raise it, with a migration, whenever what docs/ledger.md describes changes. */
export const FORMAT = 1;

/**
 * Registers groups and says that their worker is alive. A group keeps every definition it has had;
 * one is retired once it has no worker while another has. A newer format is left untouched.
 * KEYS: the registry.
 * ARGV: a random token; the worker's id; for how long it counts as alive, or 0; then per group its
 * name and definition.
 * Returns the names of the groups in which the worker was not alive before.
 */
export const ANNOUNCE = new Script<Buffer[]>(`
local call, registry, token, worker, aliveMs = redis.call, KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
if (tonumber(call('HGET', registry, 'format')) or 0) > ${FORMAT} then return {} end
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
-- Out of memory, Redis lets a script grow data only after it has written something.
call('HDEL', registry, '')
call('HSETNX', registry, 'format', ${FORMAT})
call('HSETNX', registry, 'epoch', token)

local joined, isRevised = {}, false
for i = 4, #ARGV, 2 do
  local field = 'group:' .. ARGV[i]
  local versions = cjson.decode(call('HGET', registry, field) or '{}')
  local own = versions[ARGV[i + 1]]
  if not own then
    own, isRevised = { retired = false, workers = {} }, true
    versions[ARGV[i + 1]] = own
  end
  if (own.workers[worker] or 0) < now then joined[#joined + 1] = ARGV[i] end
  own.workers[worker] = aliveMs > 0 and now + aliveMs or nil

  local isAttended = false
  for _, version in pairs(versions) do
    for id, aliveUntil in pairs(version.workers) do
      if aliveUntil < now then version.workers[id] = nil else isAttended = true end
    end
  end
  for _, version in pairs(versions) do
    if isAttended and version.retired ~= (next(version.workers) == nil) then
      version.retired, isRevised = not version.retired, true
    end
  end
  call('HSET', registry, field, cjson.encode(versions))
end
if isRevised then call('HSET', registry, 'revision', token) end
return joined
`);

/** KEYS: the registry; the group's index. ARGV: a random token; the group's name. */
export const UNREGISTER = new Script<number>(`
local removed = redis.call('HDEL', KEYS[1], 'group:' .. ARGV[2])
redis.call('UNLINK', KEYS[2])
if removed == 1 then redis.call('HSET', KEYS[1], 'revision', ARGV[1]) end
return removed
`);
