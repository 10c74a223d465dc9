-- Registers groups and says that their worker is alive. A group keeps every definition it has had;
-- one is retired once it has no worker while another has. Another format is left untouched.
-- KEYS: the registry.
-- ARGV: the format; a random token; the worker's id; for how long it counts as alive, or 0; then per
-- group its name and definition.
-- Returns the names of the groups in which the worker was not alive before.
--#include clock
--#include memory

local registry, format, token, worker, aliveMs = KEYS[1], ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
if (call('HGET', registry, 'format') or format) ~= format then return {} end
passOutOfMemory()
if not call('HGET', registry, 'epoch') then call('HSET', registry, 'format', format, 'epoch', token) end

local joined, isRevised = {}, false
for i = 5, #ARGV, 2 do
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
