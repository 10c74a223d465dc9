-- Reads entries, and changes nothing.
-- ARGV: whether values are wanted; the members.
-- Returns the time, and for each member that it got to { content, its scores in `due`, `leases`
-- and `aside`, value }, or nothing if it is gone.
--#include entries

local MAX_BYTES = 524288

local g, reply, bytes = groupAt(1), { now }, 0
for i = 2, #ARGV do
  local member = ARGV[i]
  local content = call('HGET', g.records, member)
  reply[i] = {}
  if content then
    local e = parse(member, content)
    local copy = ARGV[1] == '1' and copyOf(e.key, e.body)
    local value = copy and call('HGET', BASE, copy) or ''
    local function scoreIn(set) return call('ZSCORE', set, member) or '' end
    reply[i] = { content, scoreIn(g.due), scoreIn(g.leases), scoreIn(g.aside), value }
    bytes = bytes + #content + #value
  end
  if bytes > MAX_BYTES then break end
end
return reply
