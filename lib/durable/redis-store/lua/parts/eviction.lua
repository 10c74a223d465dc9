local isSafe

-- If so, a key that is missing before its deadline was deleted for sure. Few scripts need to know.
local function cannotEvict()
  if isSafe == nil then
    local function has(section, line)
      local info = redis.pcall('INFO', section)
      return type(info) == 'string' and string.find(info, '\n' .. line .. '\r', 1, true) ~= nil
    end
    isSafe = has('stats', 'evicted_keys:0')
      and (has('memory', 'maxmemory:0') or has('memory', 'maxmemory_policy:noeviction'))
  end
  return isSafe
end
