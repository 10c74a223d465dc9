-- The moves of an entry that is set aside.
--#include entries

-- In `aside`, a retry has its time as its score, and a dead letter its deadline less one of these.
local DEAD, UNMATCHED = 2e13, 1e13

local function requeue(g, e, time)
  e.turn = e.turn + 1
  save(g, e)
  schedule(g, e, text(time))
end

local function makeDeadLetter(g, e, offset)
  e.turn, e.losses = e.turn + 1, 0
  save(g, e)
  call('ZADD', g.aside, text(math.min(e.deadline, 1e13 - 1) - offset), e.member)
end
