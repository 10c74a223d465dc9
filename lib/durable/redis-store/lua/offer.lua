-- Names the oldest due members, so that a claim can declare their keys, and holds them briefly,
-- so that other workers are offered others. An offer that is never claimed costs no attempt.
-- ARGV: beforeMs; how many members at most; for how long they are held.
-- Returns the bucket's next time, whether it needs tidying, and the members.
--#include keys
--#include next

local g, beforeMs = groupAt(1), tonumber(ARGV[1])
local members = call('ZRANGEBYSCORE', g.due, '-inf', '(' .. text(now + beforeMs), 'LIMIT', '0', ARGV[2])
if #members > 0 then
  local holds, holdEnd = {}, text(now + beforeMs + ARGV[3])
  for i, member in ipairs(members) do holds[2 * i - 1], holds[2 * i] = holdEnd, member end
  -- Out of memory, Redis lets a script grow data only after it has written something.
  call('ZREM', g.due, BASE)
  call('ZADD', g.due, unpack(holds))
end
local time, isUntidy = nextTime(g, beforeMs)
return { time, isUntidy, members }
