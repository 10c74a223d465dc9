-- Stores converted entries, and deletes what they were read from. Behind the fence a field of
-- format 1 can only go, so whoever deletes it stores its entries, and a second run does nothing.
-- KEYS: after the group's, its five keys of format 1.
-- ARGV: beforeMs; the base of format 1; per entry its field, stage, time, key, id, deadline, state,
-- head, value, attempts, losses and error.
-- Returns the size, the bucket's next time, and the time of its first remaining entry or -1.
--#include states
--#include next
--#include sent
--#include remaining

local g, beforeMs, base = groupAt(1), tonumber(ARGV[1]), ARGV[2]
local oldDue, oldLeases, oldDead, _, oldRecords = unpack(KEYS, 7)
local isTaken = {}
open(g, {})

local function take(field, stage)
  if call('HDEL', oldRecords, field) == 0 then return false end
  if stage == 'running' then
    call('ZREM', oldLeases, string.sub(field, #base + #'lease:' + 1))
  elseif stage == 'dead' or stage == 'unmatched' then
    call('ZREM', oldDead, string.sub(field, #base + #'dead:' + 1))
  else
    call('ZREM', oldDue, field)
  end
  return true
end

local function store(stage, time, key, id, deadline, state, head, value, attempts, losses, failure)
  local e = {
    member = key, key = key, id = id, deadline = tonumber(deadline), state = tonumber(state),
    body = sentBody(head, value), trace = '', weight = 0,
  }
  -- Only after a loss of data in Redis can the key have a newer entry already.
  if stage == 'pending' and find(g, key) then
    if e.deadline >= now then return end
    stage = 'queued'
  end
  replaceCopy(key, '', e.body, value)
  if stage ~= 'pending' then
    nameById(g, e)
    e.state, e.attempts, e.losses, e.failure = EXPIRED, tonumber(attempts), tonumber(losses), failure
  end
  if stage == 'dead' or stage == 'unmatched' then
    return makeDeadLetter(g, e, stage == 'dead' and DEAD or UNMATCHED)
  end
  save(g, e)
  if stage == 'running' then return call('ZADD', g.leases, time, e.member) end
  if stage == 'retrying' then call('ZADD', g.aside, time, e.member) end
  schedule(g, e, time)
end

for at = 3, #ARGV, 12 do
  local field = ARGV[at]
  -- The entries of a lease share one field.
  isTaken[field] = isTaken[field] or take(field, ARGV[at + 1])
  if isTaken[field] then store(unpack(ARGV, at + 1, at + 11)) end
end
return { commit(g), (nextTime(g, beforeMs)), remaining(7) }
