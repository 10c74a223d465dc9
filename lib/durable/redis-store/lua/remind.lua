-- Makes an entry of its own for each reminder that is due. The key's record stays, flagged, so
-- that only a deadline far enough away arms it again.
-- KEYS: after the group's, those of the members' keys that the client knows, if they are checked.
-- ARGV: beforeMs; for how long a member is held; whether keys are checked; the members.
-- Returns the size, and for each member: the name under which to claim it, GONE, or { code, key }.
--#include entries
--#include deadline

local GONE, OUTLIVED, UNDECLARED = 0, 1, 2

local g, beforeMs, members, declared = groupAt(1), tonumber(ARGV[1]), { unpack(ARGV, 4) }, {}
for i = 7, #KEYS do declared[KEYS[i]] = true end
local contents, holdEnd = open(g, members), text(now + beforeMs + ARGV[2])

-- Why the call has to wait, if it does. Another client may have changed the key unheard.
local function check(e)
  local record = ARGV[3] == '1' and (not e.turn and e or find(g, e.key))
  if not record or record.state % REMINDED ~= ALIVE or record.deadline ~= e.deadline then return end
  if not declared[e.key] then return { UNDECLARED, e.key } end
  local deadline = deadlineOf(e.key, e.deadline)
  if deadline == e.deadline or (deadline == -2 and e.deadline < now) then return end
  schedule(g, e, holdEnd)
  return { OUTLIVED, e.key }
end

local function keepRecord(record)
  record.state, record.weight = record.state + REMINDED, 0
  save(g, record)
  call('ZADD', g.fired, text(record.deadline), record.key)
  local copy = copyOf(record.key, record.body)
  if copy then call('HINCRBY', BASE, '#' .. copy, '1') end
end

local function remind(index, e)
  if not call('ZSCORE', g.due, e.member) then return GONE end
  if e.turn then return check(e) or e.member end
  if e.deadline >= now + beforeMs then return GONE end
  local obstacle = check(e)
  if obstacle then return obstacle end
  -- One that is too late is only dropped, so it has not fired.
  if e.deadline >= now then keepRecord(parse(e.member, contents[index])) end
  setAside(g, e)
  save(g, e)
  schedule(g, e, holdEnd)
  return e.member
end

local reply = { 0 }
passOutOfMemory(g)
for index, member in ipairs(members) do
  reply[index + 1] = contents[index] and remind(index, parse(member, contents[index])) or GONE
end
reply[1] = commit(g)
return reply
