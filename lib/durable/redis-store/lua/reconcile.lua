-- Brings a group's entries into line with other clients' keys. Where only events can tell what
-- happened, it changes nothing and reports a conflict. The client then sends its ruling, which
-- counts only for the very record that was reported.
-- KEYS: the keys.
-- ARGV: beforeMs; whether values are kept; the allowances for copies, for deadlines and for keys
-- near their deadline; per key three times, a ruling, the start of its record, a head and a value.
-- The times are 0 unless an `expired` was heard: one before which the latest cannot have happened;
-- when that was heard, if nothing has followed it; and when one was heard that a write has followed.
-- The head is empty to read the value, "=" to keep the copy, or that of a hash that the client read.
-- Results: for each key that it got to { result, deadline, work, whether an expiry was given up }, or
-- { CONFLICT, the entry's deadline, the situation, whether the expiry was delivered, the record's start }.
--#include pending
--#include deadline
--#include values
--#include next

local RECORDED, NO_ROOM_FOR_DEADLINE, CONFLICT = 0, 3, 4
local AHEAD, PASSED, KNOWN, OUTLIVED = 0, 1, 2, 3
local FATES = { expired = EXPIRED, evicted = EVICTED, doubt = IN_DOUBT }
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
  local body, result = e and keepsValue and e.body or '', RECORDED
  -- A reminder that a new deadline makes due has no time left for a later reading.
  local isImminent = isNear and g.beforeMs > 0 and not (e and e.state >= REMINDED)
  local isMoved, isSent = not e or e.deadline ~= deadline, head ~= '' and head ~= '='
  -- A copy is kept current only until its entry's deadline.
  if keepsValue and (not e or e.deadline <= now or head ~= '=' or isImminent and isMoved) then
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

local function isDelivered(key, since)
  return g.beforeMs > 0 or (tonumber(call('ZSCORE', g.fired, key)) or -1) >= since
end

-- Makes an entry for an expiry that none stands for. Gives 1 if it has to be given up.
local function deliverUnrecorded(key, since)
  -- The tombstone of so old an expiry may be gone, and then it has been delivered before.
  if since < now - TOMBSTONE_MS or roomFor('near') == 0 then return 1 end
  local e = { key = key, deadline = now - 1, state = EXPIRED, id = newId(), body = '', trace = '' }
  keyById(g, e)
  save(g, e)
  schedule(g, e, e.deadline)
  leaveTombstone(g, key)
end

-- A write may have moved the expired entry out of the way, without knowing what became of its key.
local hasDisplaced = g.beforeMs == 0 and call('EXISTS', g.aside) == 1
local function confirmDisplaced(key, heardAt)
  local newest
  for _, e in ipairs(findByKey(g, key, 8)) do
    if e.deadline < heardAt and (not newest or e.deadline > newest.deadline) then newest = e end
  end
  if not newest or newest.state ~= ALIVE then return end
  roomFor('near')
  newest.state = EXPIRED
  save(g, newest)
end

local function situationOf(e, deadline, isUndelivered)
  if deadline ~= -2 then return hasPassed(e, deadline) and OUTLIVED end
  if e.state % REMINDED ~= ALIVE then return isUndelivered and KNOWN end
  return hasPassed(e, deadline) and PASSED or AHEAD
end

-- Gives the entry, if it still has the key's name afterwards.
local function apply(e, ruling, isAlive)
  local fate = FATES[ruling]
  local isChanged = fate and fate ~= e.state % REMINDED
  if isChanged then e.state = e.state - e.state % REMINDED + fate end
  -- The record of a reminder goes with its key, or the next key of that name would not get one.
  local vacates = (isOver(g, e) or fate and isAlive) and (isAlive or e.state >= REMINDED)
  if isChanged or vacates or ruling == 'cancel' then roomFor('near') end
  if ruling == 'cancel' or (fate == EXPIRED and e.state >= REMINDED and e.deadline > now) then
    return cancel(g, e)
  end
  if vacates then return vacateKey(g, e) end
  if fate == EXPIRED and e.deadline > now then
    e.deadline = now - 1
    schedule(g, e, e.deadline)
  end
  if isChanged then save(g, e) end
  return e
end

local function reconcile(key, content, since, lastAt, replacedAt, ruling, judged, head, value)
  local e = content and parse(key, content)
  since, lastAt, replacedAt = tonumber(since), tonumber(lastAt), tonumber(replacedAt)
  local isUndelivered = since > 0 and not isDelivered(key, since)
  -- An entry whose deadline came after that `expired` shows that a write has followed it, unheard so far.
  if e and e.deadline > lastAt then replacedAt = math.max(replacedAt, lastAt) end
  if hasDisplaced and replacedAt > 0 then confirmDisplaced(key, replacedAt) end
  if lastAt > 0 and not e and not isUndelivered then return { RECORDED, -2, 0, 0 } end
  local deadline = deadlineOf(key, e and e.deadline)
  local isAlive = deadline ~= -2

  if e then
    local situation = not isOver(g, e) and situationOf(e, deadline, isUndelivered)
    -- The last that was heard of the key is an `expired` after its deadline, so there is no conflict.
    if e.deadline < lastAt and not isAlive then
      ruling = 'expired'
    elseif not situation then
      ruling = 'keep'
    elseif judged ~= string.sub(content, 1, 30) then
      return { CONFLICT, e.deadline, situation, isUndelivered and 0 or 1, string.sub(content, 1, 30) }
    end
    e = apply(e, ruling, isAlive)
    if isUndelivered then isUndelivered = not (e and isOver(g, e) or isDelivered(key, since)) end
  end

  local lost, result, workBefore = isUndelivered and deliverUnrecorded(key, since) or 0, RECORDED, work
  if deadline == -1 and e then
    roomFor('near')
    if e.state < REMINDED then
      cancel(g, e)
    else
      -- The record of a reminder stays, or a SET and then an EXPIRE would repeat it. Until its
      -- deadline its copy is kept current like any other, since a new TTL alone has no value read.
      changeReminder(g, e)
      if e.deadline > now then deadline = e.deadline end
    end
  end
  if deadline >= 0 then result = adopt(key, e, deadline, head, value) end
  return { result, deadline, work - workBefore, lost }
end

local results = {}
for index, key in ipairs(keys) do
  results[index] = reconcile(key, contents[index], unpack(ARGV, 7 * index, 7 * index + 6))
  if work > MAX_WORK then break end
end
return reply(g, results)
