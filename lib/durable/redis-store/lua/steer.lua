-- Runs waiting retries or dead letters now, or discards them.
-- ARGV: beforeMs; "run" or "discard"; the least and the greatest score in `aside` that an entry may
-- have; the members.
-- Results: for each member whether it was acted on.
--#include entries

local g, action, members, results = groupAt(1, ARGV[2]), ARGV[3], { unpack(ARGV, 6) }, {}

-- Nothing for an entry that is not waiting. A retry whose time has come, as in a paused group,
-- needs no running but can still be discarded.
local function scoreOf(e)
  local score = tonumber(call('ZSCORE', g.aside, e.member))
  if score and (score < 0 or score >= now) then return score end
  local wasCalled = e.attempts > 0 or e.failure ~= ''
  return action == 'discard' and wasCalled and not isRunning(g, e) and now
end

local function steer(e)
  local score = scoreOf(e)
  if not score or score < tonumber(ARGV[4]) or score > tonumber(ARGV[5]) then return 0 end
  call('ZREM', g.aside, e.member)
  if action == 'discard' or e.state >= WITHDRAWN then
    remove(g, e)
    -- A worker's visit takes a bucket that has become empty off the index.
    if g.size <= 0 then earliest = 0 end
  else
    if score < 0 then e.attempts = 0 end
    -- As a retry whose time has just come, so that the backlog is no older for it.
    call('ZADD', g.aside, text(now - 1), e.member)
    requeue(g, e, now - 1 + g.beforeMs)
  end
  return 1
end

for index, content in ipairs(open(g, members)) do
  results[index] = content and steer(parse(members[index], content)) or 0
end
return reply(g, results)
