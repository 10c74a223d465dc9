--#include clock

-- A key's deadline; -1 if it has none, -2 if it is missing. `recorded` is the one in the ledger.
local function deadlineOf(key, recorded)
  if redis.REDIS_VERSION_NUM then return call('PEXPIRETIME', key) end
  -- Before Redis 7 it is exact only when both clocks are read within one millisecond.
  while true do
    local before, ttl, after = call('TIME'), call('PTTL', key), call('TIME')
    if ttl < 0 then return ttl end
    local time = before[1] * 1000 + math.floor(before[2] / 1000)
    -- PTTL stops at 0 for a key whose deadline passes during the script.
    if ttl == 0 and recorded and recorded >= now - 1 and recorded <= time then return recorded end
    if time == after[1] * 1000 + math.floor(after[2] / 1000) then return time + ttl end
  end
end
