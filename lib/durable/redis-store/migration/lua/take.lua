-- Closes a bucket to the old release, and reads a batch of one group's entries of format 1: those
-- of some keys, or else the most urgent. Tombstones need no converting, and are moved at once.
-- KEYS: the hash of sizes; the group's five keys of format 1; its new `due` and `fired`.
-- ARGV: the base of format 1; the latest time to take, or +inf; how many at most; then the keys.
-- Returns whether the batch is full, and per field of `records` its name, score and content.
--#include fence

-- Work is counted in bytes. An entry counts as at least ENTRY, and a lease may hold many small ones.
local MAX_WORK, ENTRY, LEASE_FACTOR, MAX_TOMBSTONES = 262144, 2048, 32, 512

local call, due, leases, dead, fired, records, newDue, newFired = redis.call, unpack(KEYS, 2)
local base, latest, limit = ARGV[1], ARGV[2], tonumber(ARGV[3])
local fields, work = {}, 0

local function add(field, score, content, factor)
  fields[#fields + 1] = { field, score, content }
  work = work + math.max(#content * factor, ENTRY)
end

local function first(set, max, count)
  return call('ZRANGEBYSCORE', set, '-inf', max, 'WITHSCORES', 'LIMIT', '0', count)
end

local function takeFrom(set, start, max, count, factor)
  local page = work < MAX_WORK and count > 0 and first(set, max, count) or {}
  for i = 1, #page, 2 do
    local content = call('HGET', records, start .. page[i])
    if content then add(start .. page[i], page[i + 1], content, factor) else call('ZREM', set, page[i]) end
    if work >= MAX_WORK then return end
  end
end

local function moveTombstone(key, time)
  call('ZREM', fired, key)
  call('ZADD', newFired, 'NX', time, key)
end

fence(KEYS[1])
if #ARGV > 3 then
  for i = 4, #ARGV do
    local key = ARGV[i]
    local time, content = call('ZSCORE', fired, key), call('HGET', records, key)
    if time then moveTombstone(key, time) end
    if content then add(key, '0', content, 1) end
    if work >= MAX_WORK then break end
  end
elseif latest ~= '+inf' then
  -- Room is short, so entries come over only as fast as the workers take those before them.
  local time = first(due, latest, 1)[2]
  takeFrom(leases, base .. 'lease:', latest, limit, LEASE_FACTOR)
  takeFrom(due, '', latest, time and limit - call('ZCOUNT', newDue, '-inf', time) or 0, 1)
else
  takeFrom(leases, base .. 'lease:', latest, limit, LEASE_FACTOR)
  takeFrom(due, '', latest, limit, 1)
  takeFrom(dead, base .. 'dead:', latest, limit, 1)
  local page = work < MAX_WORK and first(fired, latest, MAX_TOMBSTONES) or {}
  for i = 1, #page, 2 do moveTombstone(page[i], page[i + 1]) end
end
return { work >= MAX_WORK and 1 or 0, fields }
