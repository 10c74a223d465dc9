import { bucketScript } from './bucket-script.js';

export const WriteResult = { No: 0, Yes: 1, LedgerFull: 2, OutOfMemory: 3 } as const;

/**
 * Carries out calls of `ExpiringKeys`, in order.
 * KEYS: the key of each call.
 * ARGV: the bytes allowed; per group its modes (a: takes new keys, v: keeps values, w: watches);
 * per call its action, time (with @ if absolute) and value.
 * Returns a `WriteResult` for each call that it got to.
 */
export const WRITE = bucketScript<number[]>(`
local NO, YES, FULL, OUT_OF_MEMORY = ${Object.values(WriteResult).join(', ')}
local allowance = tonumber(ARGV[A])
local anyAdds = false
for i, g in ipairs(groups) do
  local modes = ARGV[A + i]
  g.adds, g.keepsValue, g.watch = modes:find('a'), modes:find('v'), modes:find('w')
  g.contents, g.times, anyAdds = {}, {}, anyAdds or g.adds
end
local moved, touched = 0, {}
-- Of the call under way. Turning a number into text is slow, so that is done once at most.
local deadline, deadlineText

-- New records are stored together, since a command costs more than its arguments.
local function save()
  for _, g in ipairs(groups) do
    if #g.times > 0 then
      call('HSET', g.records, unpack(g.contents))
      call('ZADD', g.due, unpack(g.times))
      g.contents, g.times = {}, {}
    end
  end
  touched = {}
end

local function isOverFor(g, key, record)
  local recorded, state = headOf(record)
  if state == FINAL or recorded >= now then return state == FINAL end
  -- Before Redis 7.2 a key that was alive when the script began stays so, with a PTTL of 0.
  -- Any other watched key that outlives its deadline was extended by another client.
  local ttl = call('PTTL', key)
  return ttl == -2 or (ttl ~= 0 and not g.watch)
end

-- Sorts each group's record into 'over' or 'pending', and writes nothing.
local function inspect(key)
  local anyPending = false
  for _, g in ipairs(groups) do
    local record = call('HGET', g.records, key)
    g.over, g.pending = nil, nil
    if record then
      moved = moved + #record
      if isOverFor(g, key, record) then
        g.over = record
      else
        g.pending, anyPending = record, true
      end
    end
  end
  return anyPending
end

local function record(g, key, content, isOver)
  if g.over then
    unschedule(g, key, g.over)
    seal(g, key, g.over)
  end
  if isOver then
    if g.pending then unschedule(g, key, g.pending) end
    return seal(g, key, content)
  end
  local contents, times, count = g.contents, g.times, #g.times
  contents[count + 1], contents[count + 2] = key, content
  times[count + 1], times[count + 2] = deadlineText, key
  if g.pending then account(g, key, #g.pending, -1) end
  account(g, key, #content, 1)
end

local actions = {}

function actions.set(key, value)
  if size >= allowance then return FULL end
  inspect(key)
  local isOver = deadline <= now
  -- A key that is already due is written all the same: its events wake the workers.
  local reply = redis.pcall('SET', key, value, 'PXAT', isOver and now + 1000 or deadlineText)
  if reply.err and reply.err:find('OOM') then return OUT_OF_MEMORY end
  if reply.err then error(reply) end
  if isOver then call('UNLINK', key) end
  for _, g in ipairs(groups) do
    if g.adds or g.pending then
      record(g, key, newRecord(deadline, g.keepsValue and 's' .. value or ''), isOver)
    end
  end
  return YES
end

function actions.expire(key)
  local anyPending, isAlive = inspect(key), call('EXISTS', key) == 1
  if not anyPending and not (isAlive and anyAdds) then return NO end
  if not anyPending and size >= allowance then return FULL end
  allowWrites()
  local isOver, body = deadline <= now, nil
  if isAlive then
    body = bodyOf(key)
    moved = moved + #body
    call('PEXPIREAT', key, deadline)
    -- Before Redis 7.2 the clock runs on during a script, and may just have passed the deadline.
    isOver = isOver or call('EXISTS', key) == 0
  end
  for _, g in ipairs(groups) do
    if isAlive and (g.adds or g.pending) then
      record(g, key, newRecord(deadline, g.keepsValue and body or ''), isOver)
    elseif g.pending then
      -- Whatever took the key, the caller is promised a delivery, which no late event may undo.
      record(g, key, withHead(g.pending, deadline, EVICTED), isOver)
      if g.watch then call('ZADD', g.fired, now, key) end
    end
  end
  return YES
end

function actions.cancel(key)
  local stops, ttl = inspect(key), call('PTTL', key)
  for _, g in ipairs(groups) do
    -- Another client's key, not adopted yet, would have been delivered too.
    stops = stops or (g.watch and g.adds and ttl >= 0)
  end
  if not stops then return NO end
  call('UNLINK', key)
  for _, g in ipairs(groups) do
    if g.pending then unschedule(g, key, g.pending) end
    -- If another client made the key expire early, that event must not be delivered now.
    if g.pending and g.watch and ttl == -2 then call('ZADD', g.fired, now, key) end
  end
  return YES
end

local results, at = {}, A + groupCount + 1
for i = K, #KEYS do
  local key, time, value = KEYS[i], ARGV[at + 1], ARGV[at + 2]
  if touched[key] then save() end
  touched[key] = true
  if i == K or time ~= ARGV[at - 2] then
    deadlineText = time:byte() == 64 and time:sub(2) or string.format('%.0f', now + time)
    deadline = tonumber(deadlineText)
  end
  -- Nothing is rolled back, so a call may fail the script only if it is the first.
  local isDone, result = true, nil
  if i == K then result = actions[ARGV[at]](key, value)
  else isDone, result = pcall(actions[ARGV[at]], key, value) end
  if not isDone then break end
  results[i - K + 1] = result
  at, moved = at + 3, moved + #value * groupCount
  if moved > MAX_BATCH or serial > 2048 then break end
end
save()
return finish(results)
`);
