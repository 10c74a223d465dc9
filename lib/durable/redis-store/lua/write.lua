-- Carries out calls of ExpiringKeys, each for another key.
-- KEYS: after those of the groups, the key of each call, and then the registry if it is checked.
-- ARGV: a nonce; the revision of the registry, or nothing; the number of groups; per group its
-- allowance, beforeMs and modes; per call its action, time, head, value and trace context.
-- The modes are, in this order, a: takes new keys, v: keeps values, w: watches.
-- A time is a deadline or, after a plus, a number of milliseconds.
-- Returns each group's size, then for each call that it got to the deadline or a code.
--#include clock
--#include sent

local NO, FULL, NEEDS_VALUE = -1, -2, -3
-- This close to a deadline, the watching of a key may be too late for its last change.
local NEAR_MS = 1000

local groupCount, lastKey = tonumber(ARGV[3]), #KEYS
if ARGV[2] ~= '' then
  if call('HGET', KEYS[lastKey], 'revision') ~= ARGV[2] then return {} end
  lastKey = lastKey - 1
end
local reply, done, at = {}, 0, 4 + 3 * groupCount

-- Gives the deadline as a number and as text.
local function deadlineAt(time)
  if string.byte(time) ~= 43 then return tonumber(time), time end
  return now + time, text(now + time)
end

--#include short-write
--#include pending
--#include deadline
--#include values

local keys, groups = { unpack(KEYS, 2 + 5 * groupCount, lastKey) }, {}
for i = 1, groupCount do
  local g, modes = groupAt(i), ARGV[3 * i + 3]
  g.contents, g.beforeMs = open(g, keys), tonumber(ARGV[3 * i + 2])
  g.limit = limit or limitOf(g.size, ARGV[3 * i + 1])
  g.adds, g.keepsValue, g.watches = modes:find('a'), modes:find('v'), modes:find('w')
  groups[i] = g
end

local function isOver(g, e)
  if e.state % REMINDED == EXPIRED then return true end
  if e.deadline >= now then return false end
  if e.state % REMINDED ~= ALIVE then return true end
  -- Before Redis 7.2 a key that was alive when the script began stays so, with a PTTL of 0.
  -- Any other watched key that outlives its deadline was extended by another client.
  local ttl = call('PTTL', e.key)
  return ttl == -2 or (ttl ~= 0 and not g.watches) or isRunning(g, e)
end

-- Sorts each group's entry into `over` or `pending`, and writes nothing. Gives a pending one.
local function inspect(index, key)
  local pending
  for _, g in ipairs(groups) do
    local e = g.contents[index] and parse(key, g.contents[index])
    g.over, g.pending = nil, nil
    if e and isOver(g, e) then g.over = e elseif e then g.pending = e end
    -- The record of a reminder outlasts a PERSIST, but stands for no deadline then.
    if g.pending and (e.state < REMINDED or call('PTTL', key) ~= -1) then pending = e end
  end
  return pending
end

local function isFull(orReplacing)
  for _, g in ipairs(groups) do
    if g.adds and g.size >= g.limit and (orReplacing or not g.pending) then return true end
  end
end

-- Gives whether the key is gone: before Redis 7.2 the clock runs on during a script.
local function moveDeadline(key, deadline, time)
  call('PEXPIREAT', key, time)
  return deadline - now < 100 and call('EXISTS', key) == 0
end

local function set(key, deadline, time, body, value, trace)
  if isFull(true) then return FULL end
  local isDue = deadline <= now
  if isDue then
    -- It is written all the same, since its events wake the workers.
    call('SET', key, value, 'PX', '1000')
    call('UNLINK', key)
  elseif redis.REDIS_VERSION_NUM then
    call('SET', key, value, 'PXAT', time)
  else
    call('SET', key, value)
    isDue = moveDeadline(key, deadline, time)
  end
  for _, g in ipairs(groups) do
    if g.adds or g.pending then
      if g.over then displace(g, g.over) end
      local state = isDue and EXPIRED or ALIVE
      put(g, key, g.pending, deadline, time, state, g.keepsValue and body or '', value, trace)
    end
  end
  return deadline
end

local function expire(key, pending, deadline, time, body, value, trace)
  local isAlive, adds, needsValue = call('EXISTS', key) == 1, false, false
  for _, g in ipairs(groups) do
    g.takes = g.pending or (isAlive and g.adds)
    g.reads = g.takes and isAlive and g.keepsValue
      and not (g.pending and g.watches and deadline - now > NEAR_MS)
    adds, needsValue = adds or (g.takes and not g.pending), needsValue or g.reads
  end
  if not (pending or adds) then return NO end
  if adds and isFull(false) then return FULL end
  -- What the client has read is of no use once the hash has been replaced.
  if needsValue and not (body and call('TYPE', key).ok == 'hash') then
    body, value = readValue(key, math.huge)
    if not body then return NEEDS_VALUE end
  end
  -- A new entry must not pass Redis's refusal when it is out of memory, which this draws.
  if adds then call('ZADD', groups[1].due, 'XX', '0', BASE) end
  local isDue = moveDeadline(key, deadline, time) and isAlive or deadline <= now
  for _, g in ipairs(groups) do
    if g.takes then
      if g.over then displace(g, g.over) end
      -- Whatever took the key, the caller is promised a delivery, which no late event may undo.
      if not isAlive then markFired(g, key) end
      local state = isDue and EXPIRED or isAlive and ALIVE or EVICTED
      local kept = g.reads and body or g.pending and g.pending.body or ''
      put(g, key, g.pending, deadline, time, state, kept, value, trace)
    end
  end
  return deadline
end

local function cancelKey(key, pending)
  local ttl, stops = call('PTTL', key), pending
  for _, g in ipairs(groups) do
    -- Another client's key, not adopted yet, would have been delivered too.
    stops = stops or (g.watches and g.adds and ttl >= 0)
  end
  if not stops then return NO end
  call('UNLINK', key)
  for _, g in ipairs(groups) do
    if g.pending then cancel(g, g.pending) end
    -- If another client made the key expire early, that event must not be delivered now.
    if g.pending and ttl == -2 then markFired(g, key) end
  end
  return 0
end

local function carryOut(index, action, time, head, value, trace)
  local key = keys[index]
  local pending = inspect(index, key)
  if action == 'cancel' then return cancelKey(key, pending) end
  local body = head ~= '' and sentBody(head, value)
  work = work + #value
  if action == 'extend' then
    local current = deadlineOf(key, pending and pending.deadline)
    if current == -2 and pending then current = pending.deadline end
    if current < 0 then return NO end
    return expire(key, pending, current + time, text(current + time), body, value, trace)
  end
  local deadline, deadlineText = deadlineAt(time)
  if action == 'expire' then return expire(key, pending, deadline, deadlineText, body, value, trace) end
  if action == 'setIfAbsent' and (pending or call('EXISTS', key) == 1) then return NO end
  return set(key, deadline, deadlineText, body, value, trace)
end

for index = done + 1, #keys do
  -- Nothing is rolled back, so a call may fail the script only if it is the first.
  local isDone, result = true, nil
  if index == 1 then
    result = carryOut(index, unpack(ARGV, at, at + 4))
  else
    isDone, result = pcall(carryOut, index, unpack(ARGV, at, at + 4))
  end
  if not isDone then break end
  reply[groupCount + index], at = result, at + 5
  if work > MAX_WORK or serial > 2048 then break end
end
for i, g in ipairs(groups) do reply[i] = commit(g) end
return reply
