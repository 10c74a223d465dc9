-- Queues again the entries whose lease has run out, and clears old tombstones.
-- ARGV: beforeMs.
-- Returns the size, and the bucket's next time.
--#include states
--#include next

local g, beforeMs = groupAt(1), tonumber(ARGV[1])
local lost = call('ZRANGEBYSCORE', g.leases, '-inf', '(' .. text(now), 'LIMIT', '0', '128')
local contents = open(g, lost)
if #lost > 0 then call('ZREM', g.leases, unpack(lost)) end
for index, member in ipairs(lost) do
  local e = contents[index] and parse(member, contents[index])
  if e and e.state >= WITHDRAWN then
    remove(g, e)
  elseif e then
    setAside(g, e)
    e.attempts, e.losses = e.attempts + 1, math.min(e.losses + 1, 2)
    requeue(g, e, math.min(e.deadline, now + beforeMs - 1))
  end
end

local keys = call('ZRANGEBYSCORE', g.fired, '-inf', text(now - TOMBSTONE_MS), 'LIMIT', '0', '512')
if #keys > 0 then
  call('ZREM', g.fired, unpack(keys))
  -- For a reminder, `fired` has the deadline, after which the key's record is of no more use.
  for index, content in ipairs(call('HMGET', g.records, unpack(keys))) do
    if content and string.byte(content, 9) >= REMINDED then remove(g, parse(keys[index], content)) end
  end
end
return { commit(g), (nextTime(g, beforeMs)) }
