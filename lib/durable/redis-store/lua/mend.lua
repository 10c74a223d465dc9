-- Mends members that may break the ledger's invariants.
-- ARGV: beforeMs; the members.
--#include mend

local g, members = groupAt(1, ARGV[2]), { unpack(ARGV, 3) }
passOutOfMemory()
for index, content in ipairs(open(g, members)) do mend(g, members[index], content) end
return reply(g, {})
