-- Applies the client's rulings on the conflicts that follow.lua has reported. A ruling counts only
-- for the very record that was reported.
-- KEYS: after the group's, the keys.
-- ARGV: a nonce; beforeMs; the allowance; per key the start of its record, the ruling, and `since`
-- if an expiry that no entry stands for is to be delivered.
-- Returns the size, and how many such expiries had to be given up.
--#include pending
--#include deadline

local TOMBSTONE_MS, READING_MS = 40000, 250

local g, keys = groupAt(1, ARGV[2]), { unpack(KEYS, FIRST_KEY) }
local contents = open(g, keys)
local limit, results = hasMemory(g) and sentNumber(ARGV[3], g.size) or 0, {}

-- The end of a key is the same expiry, also for a replica that takes over without this ruling.
local function restate(e, state, deadline)
  return put(g, e, { key = e.key, deadline = deadline, state = state, body = e.body, trace = e.trace, id = state ~= ALIVE and e.id })
end

local rulings = {}
function rulings.keep() end
function rulings.cancel(e) cancel(g, e) end
function rulings.evicted(e) restate(e, EVICTED, e.deadline) end
function rulings.doubt(e) restate(e, IN_DOUBT, e.deadline) end
function rulings.expired(e) restate(e, EXPIRED, math.min(e.deadline, now - 1)) end
function rulings.extended(e)
  local deadline = deadlineOf(e.key, e.deadline)
  if deadline == -1 then return cancel(g, e) end
  if deadline >= 0 and restate(e, ALIVE, deadline) and g.beforeMs > 0 then
    -- A reminder that is due at once waits for the next reading, which brings the new value.
    schedule(g, e, math.max(deadline, now + g.beforeMs + READING_MS))
  end
end

local function deliverUnrecorded(key, since)
  if (tonumber(call('ZSCORE', g.fired, key)) or -1) >= since then return end
  -- The tombstone of so old an expiry may be gone, and then it has been delivered before.
  if since < now - TOMBSTONE_MS or g.size >= limit then return 1 end
  local e = {
    key = key, deadline = now - 1, state = EXPIRED, id = newId(), body = '', trace = '', weight = 0,
  }
  e.member = BASE .. e.id
  keyById(g, e)
  save(g, e)
  schedule(g, e, e.deadline)
  leaveTombstone(g, key)
end

for index, key in ipairs(keys) do
  local start, ruling, since = unpack(ARGV, 1 + 3 * index, 3 + 3 * index)
  local content = contents[index]
  if content and string.sub(content, 1, 30) == start then
    local e = parse(key, content)
    if not isRunning(g, e) then rulings[ruling](e) end
  end
  results[index] = since ~= '' and deliverUnrecorded(key, tonumber(since)) or 0
end
return reply(g, results)
