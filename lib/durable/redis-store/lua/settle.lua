-- Records what became of claimed entries, or renews their leases. An entry's turn counts how often
-- it has left `leases`, which fences off a worker that has lost it. A second run changes nothing.
-- ARGV: the lease's length; beforeMs; per entry its key, id, turn, next state, whether the attempt
-- is spent, a delay, its error, which is empty to keep the last, and whether it is in doubt.
-- Returns the size, the bucket's next time, and for each entry whether it was still held.
--#include states
--#include next

local g, beforeMs = groupAt(1), tonumber(ARGV[2])
open(g, {})

local function settle(key, id, turn, state, spent, delay, failure, inDoubt)
  local e = find(g, BASE .. id) or find(g, key)
  if not e or e.id ~= id or (e.turn or 0) ~= tonumber(turn) then return 0 end
  if call('ZREM', g.leases, e.member) == 0 then return 0 end
  if state == 'running' then
    call('ZADD', g.leases, text(now + ARGV[1]), e.member)
  elseif state == 'done' or e.state >= WITHDRAWN then
    remove(g, e)
  else
    setAside(g, e)
    e.attempts, e.state = e.attempts + spent, inDoubt == '1' and IN_DOUBT or EXPIRED
    if failure ~= '' then e.failure = failure end
    if state == 'retrying' then
      e.losses = 0
      call('ZADD', g.aside, text(now + delay), e.member)
      requeue(g, e, now + delay + beforeMs)
    elseif state == 'due' then
      requeue(g, e, delay == '0' and math.min(e.deadline, now + beforeMs - 1) or now + delay + beforeMs)
    else
      makeDeadLetter(g, e, state == 'dead' and DEAD or UNMATCHED)
    end
  end
  return 1
end

local reply = { 0, 0 }
for at = 3, #ARGV, 8 do reply[#reply + 1] = settle(unpack(ARGV, at, at + 7)) end
reply[1] = commit(g)
reply[2] = nextTime(g, beforeMs)
return reply
