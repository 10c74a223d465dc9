-- Reads entries, and changes nothing.
-- ARGV: whether values are wanted; the members.
-- Results: for each member that it got to { content, the time, its scores in `due`, `leases` and
-- `aside`, value }, or nothing if it is gone. What it lacks is nil.
--#include entries

local MAX_BYTES = 524288

local g, results, bytes = groupAt(1), {}, 0
for i = 3, #ARGV do
  local member = ARGV[i]
  local content = call('HGET', g.records, member)
  results[i - 2] = {}
  if content then
    local e = parse(member, content)
    local copy = ARGV[2] == '1' and copyOf(e.key, e.body)
    local value = copy and call('HGET', BASE, copy)
    local function scoreIn(set) return call('ZSCORE', set, member) end
    results[i - 2] = { content, now, scoreIn(g.due), scoreIn(g.leases), scoreIn(g.aside), value or false }
    bytes = bytes + #content + #(value or '')
  end
  if bytes > MAX_BYTES then break end
end
return { results, -1, 0 }
