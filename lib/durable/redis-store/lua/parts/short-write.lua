--#include bucket
--#include copies
--#include ids
--#include sent

-- The short way for what write.lua does: for keys of one group, up to the first call that meets
-- anything but a live key well before its deadline, or a new one. On Cluster a script has about
-- one call, and setting up the long way would cost Redis more than the call itself.
-- The calls' arguments begin at ARGV[at]. It adds to `results`, and gives the group's size, the
-- size at which the group is full, and the earliest deadline that it has set.
local function writeShort(results, count, at, allowance, modes)
  local records, due = KEYS[3], KEYS[4]
  local contents = call('HMGET', records, BASE, unpack(KEYS, FIRST_KEY, FIRST_KEY + count - 1))
  local size = tonumber(contents[1]) or 0
  local limit = sentNumber(allowance, size)
  local adds, keepsValue, watches = string.find(modes, 'a'), string.find(modes, 'v'), string.find(modes, 'w')
  local saves, times, saved, drops, earliest = { 0, 0, 0, 0 }, { 0, 0 }, 0, nil, -1

  -- A command that Redis refuses must not end the script before the earlier calls are recorded.
  for index = 1, count do
    local key, old, action, time = KEYS[FIRST_KEY + index - 1], contents[index + 1], ARGV[at], ARGV[at + 1]
    local oldBody, body, result = '', nil, 0
    if ARGV[at + 2] == '?' then break end
    if old then
      local deadline, state, _
      deadline, state, _, oldBody = struct.unpack(RECORD, old)
      if state ~= ALIVE or deadline <= now then break end
    end
    if action == 'cancel' then
      if not old or redis.pcall('UNLINK', key) ~= 1 then break end
      drops = drops or {}
      drops[#drops + 1] = key
    else
      result = tonumber(time)
      if string.byte(time) == PLUS then result, time = now + result, text(now + result) end
      if result - now <= NEAR_MS then break end
      if action == 'set' and size < limit and adds then
        if redis.pcall('SET', key, ARGV[at + 3], 'PXAT', time).err then break end
        body = keepsValue and sentBody(ARGV[at + 2], ARGV[at + 3]) or ''
      elseif action == 'expire' and old and (not keepsValue or watches) then
        if redis.pcall('PEXPIREAT', key, time) ~= 1 then break end
        body = oldBody
      else
        break
      end
      local content = struct.pack(RECORD, result, ALIVE, newId(), #body, body) .. ARGV[at + 4]
      saves[saved + 1], saves[saved + 2], times[saved + 1], times[saved + 2] = key, content, time, key
      saved, size = saved + 2, size + weigh(key, content, key, body)
      if earliest < 0 or result < earliest then earliest = result end
    end
    if body ~= oldBody then replaceCopy(key, oldBody, body or '', ARGV[at + 3]) end
    if old then size = size - weigh(key, old, key, oldBody) end
    results[index], at = result, at + 5
  end

  if drops then
    call('ZREM', due, unpack(drops))
    if size <= 0 then drops[#drops + 1] = BASE end
    call('HDEL', records, unpack(drops))
  end
  if #results > 0 and size > 0 then
    saves[saved + 1], saves[saved + 2] = BASE, text(size)
    call('HSET', records, unpack(saves, 1, saved + 2))
  end
  if saved > 0 then call('ZADD', due, unpack(times)) end
  return math.max(size, 0), limit, earliest
end
