-- Changing the entry that has a key's own name.
--#include entries
--#include ids
--#include sent

local function isRunning(g, e) return call('ZSCORE', g.leases, e.member) end

-- Leaves word that the key's expiry is taken care of, for an `expired` event that is on its way.
local function markFired(g, key)
  if g.beforeMs == 0 then call('ZADD', g.fired, text(now), key) end
end

-- Moves an entry whose deadline has passed out of the way of the key's next one.
local function displace(g, e)
  if e.state >= REMINDED then
    call('ZREM', g.fired, e.key)
    return remove(g, e)
  end
  local leaseEnd = isRunning(g, e)
  setAside(g, e)
  save(g, e)
  if leaseEnd then
    call('ZREM', g.leases, e.key)
    call('ZADD', g.leases, leaseEnd, e.member)
  else
    schedule(g, e, text(e.deadline))
    markFired(g, e.key)
  end
end

-- Gives the key's unfinished reminder a new deadline or, without one, stops it. A dead letter
-- stays to be seen, but a replay no longer calls the handler.
local function changeReminder(g, reminded, deadline)
  local score = scoreOfKey(reminded.key)
  -- Ids begin with their time, so the last ones are the newest.
  local older = text(math.max(call('ZCOUNT', g.aside, score, score) - 64, 0))
  for _, id in ipairs(call('ZRANGEBYSCORE', g.aside, score, score, 'LIMIT', older, '64')) do
    local e = find(g, BASE .. id)
    local isDead = (tonumber(call('ZSCORE', g.aside, BASE .. id)) or 0) < 0
    if e and e.key == reminded.key and e.deadline == reminded.deadline then
      if deadline or isDead or isRunning(g, e) then
        if deadline then e.deadline = deadline else e.state = e.state % REMINDED + WITHDRAWN end
        save(g, e)
      else
        remove(g, e)
      end
    end
  end
end

local function cancel(g, e)
  if e.state >= REMINDED then
    changeReminder(g, e)
    call('ZREM', g.fired, e.key)
  end
  remove(g, e)
end

-- Records a deadline, in place of the entry `old` if there is one. `value` is what a new body
-- refers to. `time` is the deadline as text. Without `id` the entry gets a new one.
-- Gives whether it waits for its time, which a reminder that has fired does not.
local function put(g, key, old, deadline, time, state, body, value, trace, id)
  local e = {
    member = key, key = key, deadline = deadline, state = state, id = id or newId(), body = body,
    trace = trace, weight = old and old.weight or 0,
  }
  if not old or old.body ~= body then replaceCopy(key, old and old.body or '', body, value) end
  if old and old.state >= REMINDED then
    -- A change that is learnt of late was made by the old deadline, or it made a new key.
    if deadline == old.deadline or deadline - math.min(now, old.deadline) <= g.beforeMs then
      if deadline ~= old.deadline then changeReminder(g, old, deadline) end
      e.state = state + REMINDED
      call('ZADD', g.fired, time, key)
      return save(g, e)
    end
    changeReminder(g, old)
    call('ZREM', g.fired, key)
  end
  save(g, e)
  schedule(g, e, time)
  return true
end

-- Whether Redis has memory left. After this the script may write either way.
local function hasMemory(g)
  local reply = redis.pcall('ZADD', g.due, 'XX', '0', BASE)
  passOutOfMemory(g)
  return reply == 0
end
