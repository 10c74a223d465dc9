--#include record

-- About what an entry takes in Redis. Each group that refers to a value is charged for it.
local function weigh(member, content, key, body)
  local copy, length = copyOf(key, body)
  return 2 * #member + #content + 160 + (copy and 2 * #copy + length + 160 or 0)
end

local function release(key, body)
  local copy = copyOf(key, body)
  if copy and redis.call('HINCRBY', KEYS[1], '#' .. copy, '-1') <= 0 then
    redis.call('HDEL', KEYS[1], copy, '#' .. copy)
  end
end

-- `value` is what the new body refers to.
local function replaceCopy(key, oldBody, body, value)
  local copy = copyOf(key, body)
  if copy and redis.call('HINCRBY', KEYS[1], '#' .. copy, '1') == 1 then
    redis.call('HSET', KEYS[1], copy, value)
  end
  release(key, oldBody)
end
