-- Carries out calls of ExpiringKeys, each for another key.
-- KEYS: the key of each call, and then the registry if it is checked.
-- ARGV: the revision of the registry, or nothing; the number of groups; per group its allowance,
-- beforeMs and modes; per call its action, time, head, value and trace context.
-- If the name of the key that does not exist is that of a mark, it is set and deleted around the writes.
-- With the head "?", the call is made only if the key holds the value.
-- The modes are a: takes new keys, v: keeps values, w: watches.
-- Results: for each call that it got to, the deadline or a code. None if the registry has changed.
--#include clock
--#include short-write

local NO, FULL, NEEDS_VALUE = -1, -2, -3

local groupCount, lastKey = tonumber(ARGV[3]), #KEYS
if ARGV[2] ~= '' then
  if call('HGET', KEYS[lastKey], 'revision') ~= ARGV[2] then return { {}, -1, 0 } end
  lastKey = lastKey - 1
end
local firstKey, firstCall = 3 + 5 * groupCount, 4 + 3 * groupCount
-- Out of memory there is no mark, and the workers read the keys again.
local isMarked = string.sub(MARK, #BASE + 1, #BASE + 1) == '!'
-- A script that dies leaves its mark behind, so one with a time in its name must not stay.
if isMarked and string.find(MARK, '@', #BASE, true) then
  redis.pcall('SET', MARK, '', 'PX', '60000')
elseif isMarked then
  redis.pcall('SET', MARK, '')
end
local function close(answer)
  if isMarked then redis.pcall('UNLINK', MARK) end
  return answer
end

local results, shortLimit, shortEarliest = {}, nil, -1

if groupCount == 1 and redis.REDIS_VERSION_NUM then
  local count, size = lastKey - firstKey + 1, nil
  size, shortLimit, shortEarliest = writeShort(results, count, firstCall, ARGV[4], ARGV[6])
  if #results == count then return close({ results, shortEarliest, 0, size }) end
end

-- Redis makes a script's functions anew on every run, so those of the long way come only now.
--#include pending
--#include deadline
--#include values
--#include eviction

local keys, groups = { unpack(KEYS, firstKey, lastKey) }, {}
earliest = shortEarliest
for i = 1, groupCount do
  local allowance, beforeMs, modes = unpack(ARGV, 3 * i + 1, 3 * i + 3)
  local g = groupAt(i, beforeMs)
  g.contents = open(g, keys)
  g.limit = shortLimit or sentNumber(allowance, g.size)
  g.adds, g.keepsValue, g.watches = modes:find('a'), modes:find('v'), modes:find('w')
  groups[i] = g
end

-- Only the group's events could prove that a key was extended in time, so a passed deadline counts.
local function isTooLate(g, e)
  return isOver(g, e) or e.deadline <= now and hasPassed(e, deadlineOf(e.key, e.deadline))
end

-- Another client has taken the key away, and the group is about to hear of that.
local function isGone(g, e)
  return g.watches and e.state % REMINDED == ALIVE and call('EXISTS', e.key) == 0 and cannotEvict()
end

-- Sorts each group's entry into `over`, `gone` or `pending`, and writes nothing. Gives a pending one.
local function inspect(index, key)
  local pending
  for _, g in ipairs(groups) do
    local e = g.contents[index] and parse(key, g.contents[index])
    g.over, g.gone, g.pending = nil, nil, nil
    if e then g[isTooLate(g, e) and 'over' or isGone(g, e) and 'gone' or 'pending'] = e end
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
local function moveDeadline(key, deadline)
  call('PEXPIREAT', key, text(deadline))
  return deadline - now < 100 and call('EXISTS', key) == 0
end

local function record(g, write, state, body)
  if g.over then vacateKey(g, g.over) elseif g.gone then cancel(g, g.gone) end
  local e = { key = write.key, deadline = write.deadline, state = state, body = body, trace = write.trace }
  put(g, g.pending, e, write.value)
end

local function set(write)
  if isFull(true) then return FULL end
  local key, deadline = write.key, write.deadline
  local isDue = deadline <= now
  if isDue then
    -- It is written all the same, since its events wake the workers.
    call('SET', key, write.value, 'PX', '1000')
    call('UNLINK', key)
  elseif redis.REDIS_VERSION_NUM then
    call('SET', key, write.value, 'PXAT', text(deadline))
  else
    call('SET', key, write.value)
    isDue = moveDeadline(key, deadline)
  end
  for _, g in ipairs(groups) do
    if g.adds or g.pending then
      record(g, write, isDue and EXPIRED or ALIVE, g.keepsValue and write.body or '')
    end
  end
  return deadline
end

-- Only the group's events could have told a deletion from an eviction.
local function fateOfMissing(g)
  return g.watches and g.pending.state % REMINDED ~= EVICTED and IN_DOUBT or EVICTED
end

local function expire(write)
  local key, deadline = write.key, write.deadline
  local isAlive, isTaken, adds, needsValue = call('EXISTS', key) == 1, false, false, false
  for _, g in ipairs(groups) do
    g.takes = g.pending or (isAlive and g.adds)
    g.reads = g.takes and isAlive and g.keepsValue
      and not (g.pending and g.watches and deadline - now > NEAR_MS)
    isTaken = isTaken or g.takes
    adds, needsValue = adds or (g.takes and not g.pending), needsValue or g.reads
  end
  if not isTaken then return NO end
  if adds and isFull(false) then return FULL end
  -- What the client has read is of no use once the hash has been replaced.
  if needsValue and not (write.body and call('TYPE', key).ok == 'hash') then
    write.body, write.value = readValue(key, math.huge)
    if not write.body then return NEEDS_VALUE end
  end
  -- This changes nothing, but fails if Redis is out of memory. After another write it would not.
  if adds then call('ZADD', groups[1].due, 'XX', '0', BASE) end
  local isDue = moveDeadline(key, deadline) and isAlive or deadline <= now
  for _, g in ipairs(groups) do
    if g.takes then
      -- Whatever took the key, the caller is promised a delivery, which no late event may undo.
      if not isAlive then leaveTombstone(g, key) end
      local state = isDue and EXPIRED or isAlive and ALIVE or fateOfMissing(g)
      record(g, write, state, g.reads and write.body or g.pending and g.pending.body or '')
    end
  end
  return deadline
end

local function cancelKey(key, pending)
  local ttl, stops = call('PTTL', key), pending
  for _, g in ipairs(groups) do
    -- Another client's key, not adopted yet, would have been delivered too.
    stops = stops or (g.watches and g.adds and ttl >= 0)
    if g.gone then cancel(g, g.gone) end
  end
  if not stops then return NO end
  call('UNLINK', key)
  for _, g in ipairs(groups) do
    if g.pending then
      cancel(g, g.pending)
      -- If another client made the key expire early, that event must not be delivered now.
      if ttl == -2 then leaveTombstone(g, key) end
    elseif not g.over then
      -- A member that has lost its record would be delivered.
      breaches = breaches + call('ZREM', g.due, key)
    end
  end
  return 0
end

-- A key that is missing is judged by the copies of its value.
local function holds(key, value)
  local kind = call('TYPE', key).ok
  if kind ~= 'none' then return kind == 'string' and call('STRLEN', key) == #value and call('GET', key) == value end
  for _, g in ipairs(groups) do
    local body = g.pending and g.pending.body or ''
    if body == 's' .. value then return true end
    if string.byte(body) == LARGE_STRING_BYTE and call('HGET', BASE, (copyOf(key, body))) == value then return true end
  end
end

local function carryOut(index, action, time, head, value, trace)
  local key = keys[index]
  local pending = inspect(index, key)
  work = work + #value
  if head == '?' then
    if not holds(key, value) then return NO end
    head = ''
  end
  if action == 'cancel' then return cancelKey(key, pending) end
  local start = now
  if action == 'extend' then
    start = deadlineOf(key, pending and pending.deadline)
    if start == -2 and pending then start = pending.deadline end
    if start < 0 then return NO end
  end
  local body = head ~= '' and sentBody(head, value)
  local write = { key = key, deadline = sentNumber(time, start), body = body, value = value, trace = trace }
  if action == 'expire' or action == 'extend' then return expire(write) end
  if action == 'setIfAbsent' and (pending or call('EXISTS', key) == 1) then return NO end
  return set(write)
end

for index = #results + 1, #keys do
  local at, isDone, result = firstCall + 5 * (index - 1), true, nil
  -- Nothing is rolled back, so a call may fail the script only if it is the first.
  if index == 1 then
    result = carryOut(index, unpack(ARGV, at, at + 4))
  else
    isDone, result = pcall(carryOut, index, unpack(ARGV, at, at + 4))
  end
  if not isDone then break end
  results[index] = result
  if work > MAX_WORK or serial > 2048 then break end
end
local answer = { results, earliest, breaches }
for i, g in ipairs(groups) do answer[i + 3] = commit(g) end
return close(answer)
