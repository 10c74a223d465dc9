-- Changing the entry that has a key's own name.
--#include entries
--#include ids
--#include sent

-- Whether the entry's deadline is final, so that a key of its name is another one. The one other
-- case is a passed deadline whose key may have been extended in time, which only events can tell.
local function isOver(g, e)
  if e.state % REMINDED == EXPIRED then return true end
  return e.deadline < now and (e.state % REMINDED ~= ALIVE or isRunning(g, e))
end

-- Whether the entry's deadline has come and its key, whose deadline is given, has not kept to it.
-- Redis may expire a key in the very millisecond of its deadline, and keeps it through a script.
local function hasPassed(e, deadline) return e.deadline <= now and deadline ~= e.deadline end

-- Leaves word that the key's expiry is taken care of, for an `expired` event that is on its way.
local function leaveTombstone(g, key)
  if g.beforeMs == 0 then call('ZADD', g.fired, text(now), key) end
end

-- Moves an entry whose deadline has passed out of the way of the key's next one.
local function vacateKey(g, e)
  if e.state >= REMINDED then
    call('ZREM', g.fired, e.key)
    return remove(g, e)
  end
  local leaseEnd = isRunning(g, e)
  keyById(g, e)
  save(g, e)
  if leaseEnd then
    call('ZREM', g.leases, e.key)
    call('ZADD', g.leases, leaseEnd, e.member)
  else
    schedule(g, e, e.deadline)
    leaveTombstone(g, e.key)
  end
end

-- Gives the key's unfinished reminder a new deadline or, without one, stops it. A dead letter
-- stays to be seen, but a replay no longer calls the handler.
local function changeReminder(g, reminded, deadline)
  for _, e in ipairs(findByKey(g, reminded.key, 64)) do
    if e.deadline == reminded.deadline then
      local retryAt, dropAt = tonumber(call('ZSCORE', g.aside, e.member)) or 0, math.max(deadline or 0, now) + 1
      -- A retry that would be too late comes up just after the deadline, to be dropped.
      if deadline and retryAt > dropAt then
        call('ZADD', g.aside, text(dropAt), e.member)
        schedule(g, e, dropAt + g.beforeMs)
      end
      if deadline or retryAt < 0 or isRunning(g, e) then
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

-- Records `e` in place of the entry `old`, if there is one. It needs a key, deadline, state, body
-- and trace; without an id it gets a new one. `value` is what a new body refers to.
-- Gives whether it waits for its time, which a reminder that has fired does not.
local function put(g, old, e, value)
  e.member, e.id, e.weight = e.key, e.id or newId(), old and old.weight
  if not old or old.body ~= e.body then replaceCopy(e.key, old and old.body or '', e.body, value) end
  if old and old.state >= REMINDED then
    -- A change that is learnt of late was made by the old deadline, or it made a new key.
    if e.deadline == old.deadline or e.deadline - math.min(now, old.deadline) <= g.beforeMs then
      if e.deadline ~= old.deadline then changeReminder(g, old, e.deadline) end
      e.state = e.state + REMINDED
      call('ZADD', g.fired, text(e.deadline), e.key)
      return save(g, e)
    end
    changeReminder(g, old)
    call('ZREM', g.fired, e.key)
  end
  save(g, e)
  schedule(g, e, e.deadline)
  return true
end

-- Whether Redis has memory left. After this the script may write either way.
local function hasMemory(g)
  local answer = redis.pcall('ZADD', g.due, 'XX', '0', BASE)
  passOutOfMemory()
  return answer == 0
end
