-- Makes an entry of its own for each reminder that is due. The key's record stays, flagged, so
-- that only a deadline far enough away arms it again.
-- KEYS: after the group's, the keys of a group that watches.
-- ARGV: beforeMs; for how long a member is held; then the other members.
-- Returns the size, and for each member: the name under which to claim it, or a code.
--#include entries
--#include deadline

local GONE, OUTLIVED = 0, 1

local g, beforeMs, declared = groupAt(1), tonumber(ARGV[1]), #KEYS - 6
local members = { unpack(KEYS, 7) }
for i = 3, #ARGV do members[#members + 1] = ARGV[i] end
local contents, holdEnd = open(g, members), text(now + beforeMs + ARGV[2])

local function remind(index, e)
  if e.turn then return e.member end
  if e.deadline >= now + beforeMs or call('ZREM', g.due, e.member) == 0 then return GONE end
  if index <= declared and e.state == ALIVE and e.deadline >= now
    and deadlineOf(e.key, e.deadline) ~= e.deadline then
    schedule(g, e, holdEnd)
    return OUTLIVED
  end
  local record = parse(e.member, contents[index])
  record.state, record.weight = e.state + REMINDED, 0
  save(g, record)
  call('ZADD', g.fired, text(e.deadline), e.key)
  local copy = copyOf(e.key, e.body)
  if copy then call('HINCRBY', BASE, '#' .. copy, '1') end
  setAside(g, e)
  save(g, e)
  schedule(g, e, holdEnd)
  return e.member
end

local reply = { 0 }
for index, member in ipairs(members) do
  reply[index + 1] = contents[index] and remind(index, parse(member, contents[index])) or GONE
end
reply[1] = commit(g)
return reply
