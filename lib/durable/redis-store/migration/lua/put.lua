-- Stores entries that come from another format or layout. A second run does nothing.
-- KEYS: for entries of format 1, the group's five keys of that format.
-- ARGV: beforeMs; per entry its member, content, copy, scores in `due`, `leases` and `aside`; and in
-- format 1 its field, which of those keys lists it, and its name there. What it lacks is empty.
--#include entries
--#include next

local g, isTaken = groupAt(1, ARGV[2]), {}
open(g, {})
passOutOfMemory()

-- Behind the fence a field of format 1 can only go, so whoever deletes it stores its entries.
local function take(field, set, name)
  if field == '' then return true end
  -- The entries of a lease share one field.
  isTaken[field] = isTaken[field] or call('HDEL', KEYS[#KEYS], field) == 1
  call('ZREM', KEYS[FIRST_KEY + set], name)
  return isTaken[field]
end

local function store(member, content, copy, due, lease, aside)
  local e, present = parse(member, content), find(g, member)
  if present and (present.id == e.id or e.deadline >= now or find(g, BASE .. e.id)) then return end
  if present then
    -- The key has a newer entry already, and a deadline that has passed is delivered beside it.
    e.member = BASE .. e.id
    keyById(g, e)
  elseif e.token then
    call('ZADD', g.aside, scoreOfKey(e.key), e.id)
  end
  -- A copy that was lost before stays lost.
  if copy == '' and copyOf(e.key, e.body) then e.body = '' end
  replaceCopy(e.key, '', e.body, copy)
  e.weight = 0
  save(g, e)
  if due ~= '' then schedule(g, e, tonumber(due)) end
  if lease ~= '' then call('ZADD', g.leases, lease, e.member) end
  if aside ~= '' then call('ZADD', g.aside, aside, e.member) end
  if not e.token and e.state >= REMINDED then call('ZADD', g.fired, text(e.deadline), e.key) end
end

for at = 3, #ARGV, 9 do
  if take(unpack(ARGV, at + 6, at + 8)) then store(unpack(ARGV, at, at + 5)) end
end
local size = commit(g)
return { {}, (nextTime(g)), 0, size }
