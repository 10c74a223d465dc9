--#include clock

-- For how long a tombstone stays.
local TOMBSTONE_MS = 40000
local NEVER = 9e15

local function firstScore(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2]) or math.huge
end

-- When the bucket next needs a worker, or -1 if it is empty; and whether it needs tidying now.
-- The time is a score of `due`, so it runs `beforeMs` ahead of the clock.
local function nextTime(g)
  -- Tombstones are left a little longer than they must be, so that they go in batches.
  local tidyAt = math.min(firstScore(g.leases), firstScore(g.fired) + TOMBSTONE_MS + 5000)
  local time = math.min(firstScore(g.due), tidyAt + g.beforeMs)
  if time == math.huge and call('EXISTS', g.aside, g.records) == 0 then return -1, 0 end
  return math.max(math.min(time, NEVER), 0), tidyAt < now and 1 or 0
end
