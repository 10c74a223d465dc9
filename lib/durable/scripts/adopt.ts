import { bucketScript } from './bucket-script.js';

/**
 * Why a key is not as its record says, judged from its last event.
 * `unheard`: no event tells, on a server that cannot evict. `unknown`: no event tells.
 */
export type Verdict = 'deleted' | 'evicted' | 'expired' | 'unheard' | 'unknown';

export type AdoptResult = [visited: number, isFull: 0 | 1, doubts: [index: number, id: Buffer][]];

/**
 * Brings records into line with their keys. Where only events can tell what happened, it changes
 * nothing and returns a doubt. A verdict counts only for the record that raised the doubt.
 * KEYS: the keys.
 * ARGV: the bytes allowed; whether to keep values; per key "" or "<since> <verdict> <id>", where
 * `since`, unless -1, is a time before which an `expired` that was heard cannot have happened.
 */
export const ADOPT = bucketScript<AdoptResult>(`
local allowance, keepsValue = tonumber(ARGV[A]), ARGV[A + 1] == '1'
local doubts, isFull, moved = {}, 0, 0
group.watch = true
allowWrites()

local function deadlineOf(key, record)
  if redis.REDIS_VERSION_NUM then return call('PEXPIRETIME', key) end
  -- Redis 6.2: exact only when both clocks are read within one millisecond.
  while true do
    local before, ttl, after = call('TIME'), call('PTTL', key), call('TIME')
    if ttl < 0 then return ttl end
    local time = before[1] * 1000 + math.floor(before[2] / 1000)
    -- PTTL stops at 0 for a key whose deadline passes during the script.
    if ttl == 0 and record and headOf(record) <= time then return (headOf(record)) end
    if time == after[1] * 1000 + math.floor(after[2] / 1000) then return time + ttl end
  end
end

local function hasRoom()
  if size >= allowance then isFull = 1 end
  return size < allowance
end

-- Whether another instance, or a writer, has dealt with the expiry that was heard.
local function isSeenTo(key, since)
  return (tonumber(call('ZSCORE', group.fired, key)) or -math.huge) >= since
end

-- An expiry of a key that no record knew.
local function deliverUnread(key, since)
  if since < now - TOMBSTONE_MS or isSeenTo(key, since) then return end
  if hasRoom() then seal(group, key, newRecord(now - 1, '')) end
end

local function whenMissing(key, record, since, verdict)
  local deadline, state = headOf(record)
  local isPast = deadline < now
  if state == FINAL or (state == EVICTED and isSeenTo(key, since)) then return end
  if verdict == 'expired' or (isPast and since >= 0) then
    deadline = math.min(deadline, now - 1)
    return schedule(group, key, withHead(record, deadline, FINAL), deadline, record)
  end
  if not verdict then return state ~= EVICTED or since >= 0 end
  if state ~= EVICTED and (verdict == 'deleted' or (verdict == 'unheard' and not isPast)) then
    unschedule(group, key, record)
  elseif verdict == 'evicted' then
    store(group, key, withHead(record, deadline, EVICTED), record)
  end
  deliverUnread(key, since)
end

local function whenAlive(key, record, since, verdict, deadline)
  local recorded, state
  if record then recorded, state = headOf(record) end
  local isOutlived = record and recorded < now and recorded ~= deadline
  if state == FINAL or (isOutlived and since >= 0) then
    unschedule(group, key, record)
    seal(group, key, record)
    record = nil
  elseif isOutlived and not verdict then
    return true
  else
    deliverUnread(key, since)
  end
  if deadline == -1 then return record and unschedule(group, key, record) end
  if not record and not hasRoom() then return end
  local body = keepsValue and bodyOf(key) or ''
  moved = moved + #body
  if record and recorded == deadline and state == PENDING and record:sub(ID_END + 1) == body then return end
  schedule(group, key, newRecord(deadline, body), deadline, record)
end

local visited = 0
for i = K, #KEYS do
  local key, hint = KEYS[i], ARGV[A + 2 + visited]
  local record = call('HGET', group.records, key)
  local deadline = deadlineOf(key, record)
  local since, verdict, id = -1, nil, nil
  if hint ~= '' then
    since, verdict, id = hint:match('^(%S+) (%S*) (%S*)$')
    since = tonumber(since)
    if id == '' or not record or idOf(record) ~= id then verdict = nil end
  end
  local isInDoubt
  if deadline ~= -2 then isInDoubt = whenAlive(key, record, since, verdict, deadline)
  elseif record then isInDoubt = whenMissing(key, record, since, verdict)
  else deliverUnread(key, since) end
  if isInDoubt then doubts[#doubts + 1] = { visited, idOf(record) } end
  visited, moved = visited + 1, moved + (record and #record or 0)
  if moved > MAX_BATCH then break end
end
return finish({ visited, isFull, doubts })
`);
