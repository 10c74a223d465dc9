-- Brings a group's entries into line with other clients' keys. Where only events can tell what
-- happened, it changes nothing and reports a conflict, on which the client rules.
-- KEYS: the keys.
-- ARGV: beforeMs; whether values are kept; the allowances for copies, for deadlines and
-- for keys near their deadline; per key `since`, a head and a value.
-- `since`, unless empty, is a time before which an `expired` that was heard cannot have happened.
-- The head is empty to read the value, "=" to keep the copy, or that of a hash that the client read.
-- Results: for each key that it got to { result, deadline, work }, or for a conflict { result,
-- deadline, whether the expiry is unaccounted for, the start of the record, the time }.
--#include pending
--#include deadline
--#include values

local FOLLOWED, NO_ROOM_FOR_DEADLINE, CONFLICT = 0, 3, 4
-- For how long at most a reminder waits while the client reads its hash.
local READING_MS = 5000

local g, keys = groupAt(1, ARGV[2]), { unpack(KEYS, FIRST_KEY) }
local contents, keepsValue = open(g, keys), ARGV[3] == '1'
local limits

-- Asked for only when something is to change, since most readings change nothing.
local function roomFor(kind)
  limits = limits or hasMemory(g)
    and { copy = sentNumber(ARGV[4], g.size), deadline = sentNumber(ARGV[5], g.size), near = sentNumber(ARGV[6], g.size) }
    or {}
  return math.max((limits[kind] or 0) - g.size, 0)
end

local function adopt(key, e, deadline, head, value)
  local isNear = deadline - g.beforeMs - now <= NEAR_MS
  if not e and roomFor(isNear and 'near' or 'deadline') == 0 then return NO_ROOM_FOR_DEADLINE end
  local body, result = e and keepsValue and e.body or '', FOLLOWED
  -- A reminder that a new deadline makes due has no time left for a later reading.
  local isImminent = isNear and g.beforeMs > 0 and not (e and e.state >= REMINDED)
  local isMoved, isSent = not e or e.deadline ~= deadline, head ~= '' and head ~= '='
  if keepsValue and (not e or head ~= '=' or isImminent and isMoved) then
    -- A copy may always take the place of one that is as large, and a small one counts as part of
    -- the deadline.
    local room = roomFor(isNear and 'near' or 'copy') + select(2, copyOf(key, body)) + MAX_INLINE
    local read
    if not isSent or call('TYPE', key).ok ~= 'hash' then
      read, value = readValue(key, room)
    elseif #value <= room then
      read, work = sentBody(head, value), work + #value
    else
      value = NO_ROOM
    end
    if read then body = read else result = value end
    -- A copy that cannot be brought up to date any more must not pass for the last value.
    if isNear and result == NO_ROOM then body = '' end
  end
  if isMoved or e.state % REMINDED ~= ALIVE or e.body ~= body then
    roomFor('near')
    put(g, e, { key = key, deadline = deadline, state = ALIVE, body = body, trace = isMoved and '' or e.trace }, value)
  end
  if isImminent and isMoved and result == LARGE_HASH then
    local readAt = now + math.min(READING_MS, (deadline - now) / 2)
    schedule(g, { member = key }, math.max(deadline, readAt + g.beforeMs))
  elseif isImminent and isSent and keepsValue then
    schedule(g, { member = key }, deadline)
  end
  return result
end

local function follow(key, content, since, head, value)
  local e = content and parse(key, content)
  local deadline = deadlineOf(key, e and e.deadline)
  local isAlive, isPast = deadline ~= -2, e and e.deadline < now
  -- A key that is known to have gone was not extended: one that is there now is another.
  local isReplaced = e and isAlive and e.state % REMINDED ~= ALIVE
  local isOver = e and (e.state % REMINDED == EXPIRED
    or isPast and (isReplaced or e.state >= REMINDED and not isAlive or isRunning(g, e)))
  -- The record of a reminder goes with its key, or the next key of that name would not get one.
  if isOver and not isAlive and e.state < REMINDED then return { FOLLOWED, deadline, 0 } end
  if isOver then
    roomFor('near')
    vacateKey(g, e)
    e, isPast = nil, false
  end

  local isUnaccounted = since ~= '' and g.beforeMs == 0
    and (tonumber(call('ZSCORE', g.fired, key)) or -1) < tonumber(since)
  local isOutlived = isAlive and isPast and e.deadline ~= deadline
  if isUnaccounted or isOutlived or (e and not isAlive and e.state % REMINDED == ALIVE) then
    return { CONFLICT, deadline, isUnaccounted and 1 or 0, e and string.sub(content, 1, 30) or '', now }
  end

  local result, workBefore = FOLLOWED, work
  if deadline >= 0 then
    result = adopt(key, e, deadline, head, value)
  elseif deadline == -1 and e then
    roomFor('near')
    -- The record of a reminder stays, or a SET and then an EXPIRE would repeat it.
    if e.state >= REMINDED then changeReminder(g, e) else cancel(g, e) end
  end
  return { result, deadline, work - workBefore }
end

local results = {}
for index, key in ipairs(keys) do
  results[index] = follow(key, contents[index], unpack(ARGV, 4 + 3 * index, 6 + 3 * index))
  if work > MAX_WORK then break end
end
return reply(g, results)
