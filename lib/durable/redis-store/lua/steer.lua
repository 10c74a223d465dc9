-- Runs waiting retries or dead letters now, or discards them, or makes retries fit a new beforeMs.
-- ARGV: beforeMs; "run", "discard" or "refit"; the least and the greatest score in `aside` that an
-- entry may have; the members.
-- Returns the size, the bucket's next time, and how many entries it has acted on.
--#include states
--#include next

local g, beforeMs = groupAt(1), tonumber(ARGV[1])
local members, count = { unpack(ARGV, 5) }, 0
local contents = open(g, members)

-- Nothing for an entry that is not waiting. A retry whose time has come, as in a paused group,
-- needs no running but can still be discarded.
local function scoreOf(e)
  local score = tonumber(call('ZSCORE', g.aside, e.member))
  if score and (score < 0 or score >= now) then return score end
  local wasCalled = e.attempts > 0 or e.failure ~= ''
  return ARGV[2] == 'discard' and wasCalled and not call('ZSCORE', g.leases, e.member) and now
end

local function steer(e)
  local score = scoreOf(e)
  if not score or score < tonumber(ARGV[3]) or score > tonumber(ARGV[4]) then return 0 end
  call('ZREM', g.aside, e.member)
  if ARGV[2] == 'discard' or e.state >= WITHDRAWN then
    remove(g, e)
  else
    if score < 0 then e.attempts = 0 end
    -- As a retry whose time has just come, so that the backlog is no older for it.
    call('ZADD', g.aside, text(now - 1), e.member)
    requeue(g, e, now - 1 + beforeMs)
  end
  return 1
end

local function refit(e)
  local retryAt = call('ZSCORE', g.aside, e.member)
  if not retryAt or call('ZREM', g.due, e.member) == 0 then return 0 end
  schedule(g, e, text(retryAt + beforeMs))
  return 1
end

local act = ARGV[2] == 'refit' and refit or steer
for index, member in ipairs(members) do
  if contents[index] then count = count + act(parse(member, contents[index])) end
end
return { commit(g), (nextTime(g, beforeMs)), count }
