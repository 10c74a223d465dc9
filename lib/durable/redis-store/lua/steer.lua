-- Runs waiting retries or dead letters now, or discards them.
-- ARGV: beforeMs; "run" or "discard"; the least and the greatest score in `aside` that an entry
-- may have; the members.
-- Returns the size, the bucket's next time, and how many entries it has acted on.
--#include states
--#include next

local g, beforeMs = groupAt(1), tonumber(ARGV[1])
local members, count = { unpack(ARGV, 5) }, 0
local contents = open(g, members)
for index, member in ipairs(members) do
  local score = tonumber(call('ZSCORE', g.aside, member))
  local isWaiting = score and (score < 0 or score >= now)
  if isWaiting and score >= tonumber(ARGV[3]) and score <= tonumber(ARGV[4]) then
    local e = parse(member, contents[index])
    call('ZREM', g.aside, member)
    if ARGV[2] == 'discard' then
      remove(g, e)
    else
      if score < 0 then e.attempts = 0 end
      requeue(g, e, math.min(e.deadline, now + beforeMs - 1))
    end
    count = count + 1
  end
end
return { commit(g), (nextTime(g, beforeMs)), count }
