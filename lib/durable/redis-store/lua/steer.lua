-- Runs waiting retries or dead letters now, or discards them or due entries.
-- KEYS: the members.
-- ARGV: beforeMs; "run" or "discard"; the least and the greatest score in `aside` that an entry may
-- have; the id that it must have, if any.
-- Results: for each member whether it was acted on.
--#include pending

local g, action, id, members, results = groupAt(1, ARGV[2]), ARGV[3], ARGV[6], { unpack(KEYS, FIRST_KEY) }, {}

-- Nothing for an entry that is scheduled or running. One that is due can only be discarded.
local function scoreOf(e)
  if id ~= '' and id ~= e.id or not e.token and e.state >= REMINDED then return end
  local score = tonumber(call('ZSCORE', g.aside, e.member))
  if score and (score < 0 or score >= now) then return score end
  local dueAt = tonumber(isRunning(g, e)) or score or e.deadline - g.beforeMs
  return action == 'discard' and dueAt < now and now
end

-- An entry under its key's name leaves what a claim would, or the key's events would bring it back.
local function discard(e)
  call('ZREM', g.leases, e.member)
  if not e.token and g.beforeMs > 0 and e.deadline >= now then
    e.state = e.state + REMINDED
    call('ZREM', g.due, e.key)
    call('ZADD', g.fired, text(e.deadline), e.key)
    return save(g, e)
  elseif not e.token then
    -- The look makes Redis expire the key, so that its event is no later than the tombstone.
    call('EXISTS', e.key)
    leaveTombstone(g, e.key)
  end
  remove(g, e)
  -- A worker's visit takes a bucket that has become empty off the index.
  if g.size <= 0 then earliest = 0 end
end

local function steer(e)
  local score = scoreOf(e)
  if not score or score < tonumber(ARGV[4]) or score > tonumber(ARGV[5]) then return 0 end
  call('ZREM', g.aside, e.member)
  if action == 'discard' or e.state >= WITHDRAWN then
    discard(e)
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
