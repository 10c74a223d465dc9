-- Records what became of claimed entries, or renews their leases. An entry's fencing token counts
-- how often it has left `leases`, which shuts out a worker that has lost it. A second run changes nothing.
-- ARGV: the lease's length; beforeMs; per entry its key, id, fencing token, next state, whether the
-- attempt is spent, a delay, its error, which is empty to keep the last, and whether it is in doubt.
-- Results: for each entry whether it was still held.
--#include entries

local g = groupAt(1, ARGV[3])
open(g, {})

local function makeDeadLetter(e, offset)
  e.token, e.losses = e.token + 1, 0
  save(g, e)
  call('ZADD', g.aside, text(math.min(e.deadline, 1e13 - 1) - offset), e.member)
end

local function settle(key, id, token, state, spent, delay, failure, inDoubt)
  local e = find(g, BASE .. id) or find(g, key)
  -- A lease that has lost its record would be delivered again.
  if not e and state == 'done' then
    breaches = breaches + call('ZREM', g.leases, key, BASE .. id) + call('ZREM', g.aside, BASE .. id, id)
  end
  if not e or e.id ~= id or (e.token or 0) ~= tonumber(token) then return 0 end
  if call('ZREM', g.leases, e.member) == 0 then return 0 end
  if state == 'running' then
    call('ZADD', g.leases, text(now + ARGV[2]), e.member)
  elseif state == 'done' or e.state >= WITHDRAWN then
    remove(g, e)
  else
    keyById(g, e)
    e.attempts, e.state = e.attempts + spent, inDoubt == '1' and IN_DOUBT or EXPIRED
    if failure ~= '' then e.failure = failure end
    if state == 'retrying' then
      e.losses = 0
      call('ZADD', g.aside, text(now + delay), e.member)
      requeue(g, e, now + delay + g.beforeMs)
    elseif state == 'due' then
      requeue(g, e, delay == '0' and math.min(e.deadline, now + g.beforeMs - 1) or now + delay + g.beforeMs)
    else
      makeDeadLetter(e, state == 'dead' and DEAD or UNMATCHED)
    end
  end
  return 1
end

local results = {}
for at = 4, #ARGV, 8 do results[#results + 1] = settle(unpack(ARGV, at, at + 7)) end
return reply(g, results)
