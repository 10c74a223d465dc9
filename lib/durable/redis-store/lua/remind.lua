-- Makes an entry of its own for each reminder that is due. The key's record stays, flagged, so
-- that only a deadline far enough away arms it again.
-- KEYS: those of the members' keys that the client knows, if they are checked.
-- ARGV: beforeMs; for how long a member is held; whether keys are checked; the members.
-- Results: for each member the name under which to claim it, GONE, or { code, key }.
--#include entries
--#include deadline

local GONE, OUTLIVED, UNDECLARED = 0, 1, 2

local g, members, declared = groupAt(1, ARGV[2]), { unpack(ARGV, 5) }, {}
for i = FIRST_KEY, #KEYS do declared[KEYS[i]] = true end
local contents, holdEnd = open(g, members), now + g.beforeMs + ARGV[3]

-- Why the call has to wait, if it does. Another client may have changed the key unheard.
local function check(e)
  local record = ARGV[4] == '1' and (not e.token and e or find(g, e.key))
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
  if e.token then return check(e) or e.member end
  if e.deadline >= now + g.beforeMs then
    schedule(g, e, e.deadline)
    return GONE
  end
  local obstacle = check(e)
  if obstacle then return obstacle end
  -- One that is too late is only dropped, so it has not fired.
  if e.deadline >= now then keepRecord(parse(e.member, contents[index])) end
  keyById(g, e)
  save(g, e)
  schedule(g, e, holdEnd)
  return e.member
end

local results = {}
passOutOfMemory()
for index, member in ipairs(members) do
  -- The claim deals with a member that has no record.
  results[index] = contents[index] and remind(index, parse(member, contents[index])) or member
end
-- The worker that visits the bucket tells the index of its next time.
return { results, -1, breaches, commit(g) }
