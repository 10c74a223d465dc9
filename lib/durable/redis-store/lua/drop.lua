-- Deletes entries, wherever they stand, with their share in the copies.
-- ARGV: the members.
--#include entries

local g, members = groupAt(1), { unpack(ARGV, 2) }
for index, content in ipairs(open(g, members)) do
  if content then remove(g, parse(members[index], content)) end
end
call('ZREM', g.leases, unpack(members))
call('ZREM', g.fired, unpack(members))
return reply(g, {})
