-- Queues again the entries whose lease has run out, and clears old tombstones.
-- ARGV: beforeMs.
-- Results: the bucket's next time.
--#include mend
--#include next

local g = groupAt(1, ARGV[2])
local lost = call('ZRANGEBYSCORE', g.leases, '-inf', '(' .. text(now), 'LIMIT', '0', '128')
passOutOfMemory()
for index, content in ipairs(open(g, lost)) do
  local member = lost[index]
  mend(g, member, content)
  local e = call('ZREM', g.leases, member) == 1 and parse(member, content)
  if e and e.state >= WITHDRAWN then
    remove(g, e)
  elseif e then
    keyById(g, e)
    e.attempts, e.losses = e.attempts + 1, math.min(e.losses + 1, 2)
    requeue(g, e, math.min(e.deadline, now + g.beforeMs - 1))
  end
end

local keys = call('ZRANGEBYSCORE', g.fired, '-inf', text(now - TOMBSTONE_MS), 'LIMIT', '0', '512')
if #keys > 0 then call('ZREM', g.fired, unpack(keys)) end
-- For a reminder, `fired` has the deadline, after which the key's record is of no more use.
for _, key in ipairs(g.beforeMs > 0 and keys or {}) do
  local e = find(g, key)
  if e and e.state >= REMINDED then remove(g, e) end
end
local size = commit(g)
return { { (nextTime(g)) }, -1, breaches, size }
