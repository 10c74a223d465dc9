-- Names the oldest due members, so that a claim can declare their keys, and holds them briefly,
-- so that other workers are offered others. An offer that is never claimed costs no attempt.
-- ARGV: beforeMs; how many members at most; for how long they are held.
-- Results: the bucket's next time, whether it needs tidying, and the members.
--#include bucket
--#include memory
--#include next

local g = groupAt(1, ARGV[2])
local members = call('ZRANGEBYSCORE', g.due, '-inf', '(' .. text(now + g.beforeMs), 'LIMIT', '0', ARGV[3])
if #members > 0 then
  local holds, holdEnd = {}, text(now + g.beforeMs + ARGV[4])
  for i, member in ipairs(members) do holds[2 * i - 1], holds[2 * i] = holdEnd, member end
  passOutOfMemory()
  call('ZADD', g.due, unpack(holds))
end
local time, isUntidy = nextTime(g)
return { { time, isUntidy, members }, -1, 0 }
