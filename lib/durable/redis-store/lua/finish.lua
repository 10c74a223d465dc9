-- Deletes entries whose first call has succeeded: the short way for what settle.lua does.
-- ARGV: per entry its key and id.
-- Results: the positions of those that it has left to settle.lua.
--#include bucket
--#include copies

local call, records, due, leases = redis.call, KEYS[3], KEYS[4], KEYS[5]
local keys, found, bodies, left = {}, {}, {}, {}
for i = 1, (#ARGV - 1) / 2 do keys[i] = ARGV[2 * i] end
local contents = call('HMGET', records, BASE, unpack(keys))
local size = tonumber(contents[1]) or 0

for i, key in ipairs(keys) do
  local content = contents[i + 1]
  local _, id, body
  if content then _, _, id, body = struct.unpack(RECORD, content) end
  if id == ARGV[2 * i + 1] then found[#found + 1], bodies[i] = key, body else left[#left + 1] = i - 1 end
end
if #found == 0 then return { left, -1, 0 } end

-- Only the holder of a lease ends an entry. One whose claim Redis has lost is due, and stays so.
local areLeased, done = call('ZREM', leases, unpack(found)) == #found, {}
for i, key in ipairs(keys) do
  if bodies[i] and (areLeased or not call('ZSCORE', due, key)) then
    done[#done + 1], size = key, size - weigh(key, contents[i + 1], key, bodies[i])
    release(key, bodies[i])
  end
end
if #done > 0 then
  if size > 0 then call('HSET', records, BASE, string.format('%.0f', size)) else done[#done + 1] = BASE end
  call('HDEL', records, unpack(done))
end
return { left, -1, 0, math.max(size, 0) }
