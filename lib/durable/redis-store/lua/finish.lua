-- Deletes entries whose first call has succeeded: the short way for what settle.lua does.
-- ARGV: per entry its key and id.
-- Returns the size, and the positions of the entries that have been set aside meanwhile.
--#include copies

local call, base, records, leases = redis.call, KEYS[1], KEYS[2], KEYS[4]
local keys, done, reply = {}, {}, { 0 }
for i = 1, #ARGV / 2 do keys[i] = ARGV[2 * i - 1] end
local contents = call('HMGET', records, base, unpack(keys))
local size, bodies = tonumber(contents[1]) or 0, {}

for i, key in ipairs(keys) do
  local content = contents[i + 1]
  local _, id, body
  if content then _, _, id, body = struct.unpack(RECORD, content) end
  if id == ARGV[2 * i] then
    done[#done + 1], bodies[#done + 1] = key, body
    size = size - weigh(key, content, key, body)
  else
    reply[#reply + 1] = i - 1
  end
end

if #done > 0 then
  call('ZREM', leases, unpack(done))
  for i, key in ipairs(done) do release(key, bodies[i]) end
  if size > 0 then call('HSET', records, base, string.format('%.0f', size)) else done[#done + 1] = base end
  call('HDEL', records, unpack(done))
end
reply[1] = size
return reply
