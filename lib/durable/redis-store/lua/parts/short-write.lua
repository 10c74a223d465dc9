-- The short way for what write.lua does: for keys of one group, up to the first call that meets
-- anything but a live key well before its deadline, or a new one. On Cluster a script has about
-- one call, and setting up the long way would cost Redis more than the call itself.
--#include copies
--#include ids

-- The size at which the group is full. The long way goes on with it.
local limit

if groupCount == 1 and redis.REDIS_VERSION_NUM then
  local records, due, modes = KEYS[2], KEYS[3], ARGV[6]
  local contents = call('HMGET', records, KEYS[1], unpack(KEYS, 7, lastKey))
  local size = tonumber(contents[1]) or 0
  local keepsValue = string.find(modes, 'v')
  limit = limitOf(size, ARGV[4])
  local adds, needsReading = string.byte(modes) == 97, keepsValue and string.byte(modes, -1) ~= 119
  local saves, times, saved, drops = { 0, 0, 0, 0 }, { 0, 0 }, 0, nil

  -- A command that Redis refuses must not end the script before the earlier calls are recorded.
  while done < lastKey - 6 do
    local key, old, action, time = KEYS[done + 7], contents[done + 2], ARGV[at], ARGV[at + 1]
    local oldBody, body, result = '', nil, 0
    if old then
      local deadline, state, _
      deadline, state, _, oldBody = struct.unpack(RECORD, old)
      if state ~= ALIVE or deadline < now then break end
    end
    if action == 'cancel' then
      if not old or redis.pcall('UNLINK', key) ~= 1 then break end
      drops = drops or {}
      drops[#drops + 1] = key
    else
      result, time = deadlineAt(time)
      if result - now <= NEAR_MS then break end
      if action == 'set' and adds and size < limit then
        if redis.pcall('SET', key, ARGV[at + 3], 'PXAT', time).err then break end
        body = keepsValue and sentBody(ARGV[at + 2], ARGV[at + 3]) or ''
      elseif action == 'expire' and old and not needsReading then
        if redis.pcall('PEXPIREAT', key, time) ~= 1 then break end
        body = oldBody
      else
        break
      end
      local content = struct.pack(RECORD, result, ALIVE, newId(), #body, body) .. ARGV[at + 4]
      saves[saved + 1], saves[saved + 2], times[saved + 1], times[saved + 2] = key, content, time, key
      saved, size = saved + 2, size + weigh(key, content, key, body)
    end
    if body ~= oldBody then replaceCopy(key, oldBody, body or '', ARGV[at + 3]) end
    if old then size = size - weigh(key, old, key, oldBody) end
    done, at = done + 1, at + 5
    reply[done + 1] = result
  end

  if drops then
    call('ZREM', due, unpack(drops))
    if size <= 0 then drops[#drops + 1] = KEYS[1] end
    call('HDEL', records, unpack(drops))
  end
  if done > 0 and size > 0 then
    saves[saved + 1], saves[saved + 2] = KEYS[1], text(size)
    call('HSET', records, unpack(saves, 1, saved + 2))
  end
  if saved > 0 then call('ZADD', due, unpack(times)) end
  reply[1] = size
  if done == lastKey - 6 then return reply end
end
