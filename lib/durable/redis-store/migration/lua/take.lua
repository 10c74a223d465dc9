-- Closes a bucket to the old release, and reads a batch of one group's entries of format 1: those
-- of some keys, or else any. Tombstones need no converting, and are moved at once.
-- KEYS: those of format 1: the hash of sizes, and the group's five. ARGV: their base; the keys.
-- Results: whether there may be more, and per field of `records` its name, score and content.
--#include bucket
--#include fence

-- Work is counted in bytes. An entry counts as at least ENTRY, and a lease may hold many small ones.
local MAX_WORK, ENTRY, LEASE_FACTOR = 262144, 2048, 32

local call, sizes, due, leases, dead, fired, records = redis.call, unpack(KEYS, FIRST_KEY)
local base, fields, work = ARGV[2], {}, 0

local function add(field, score, content, factor)
  fields[#fields + 1] = { field, score, content }
  work = work + math.max(#content * factor, ENTRY)
end

local function takeFrom(set, start, factor)
  local page = call('ZRANGE', set, '0', '127', 'WITHSCORES')
  for i = 1, #page, 2 do
    if work >= MAX_WORK then return end
    local content = call('HGET', records, start .. page[i])
    if content then add(start .. page[i], page[i + 1], content, factor) else call('ZREM', set, page[i]) end
  end
end

local function moveTombstone(key, time)
  call('ZREM', fired, key)
  call('ZADD', groupAt(1).fired, 'NX', time, key)
end

fence(sizes)
if #ARGV > 2 then
  for i = 3, #ARGV do
    local key = ARGV[i]
    local time, content = call('ZSCORE', fired, key), call('HGET', records, key)
    if time then moveTombstone(key, time) end
    if content then add(key, '0', content, 1) end
    if work >= MAX_WORK then break end
  end
  return { { work >= MAX_WORK and 1 or 0, fields }, -1, 0 }
end
local hasAny = call('EXISTS', due, leases, dead, fired)
takeFrom(leases, base .. 'lease:', LEASE_FACTOR)
takeFrom(due, '', 1)
takeFrom(dead, base .. 'dead:', 1)
local page = call('ZRANGE', fired, '0', '511', 'WITHSCORES')
for i = 1, #page, 2 do moveTombstone(page[i], page[i + 1]) end
return { { hasAny, fields }, #page > 0 and 0 or -1, 0 }
