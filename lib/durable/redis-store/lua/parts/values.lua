-- Reading a key's value, at a cost that is known beforehand.
local MAX_VALUE, MAX_INLINE = 1048576, 128
-- A larger hash is read by the client, in pages.
local MAX_FIELDS, MAX_HASH = 256, 262144
local NO_ROOM, LARGE_HASH = 1, 2

-- The work done so far, as bytes. A script stops early once it has done enough, which is about 3 ms.
local work, MAX_WORK = 0, 524288

local function readHash(key, room)
  local call = redis.call
  local fields = call('HLEN', key)
  if fields > room then return nil, NO_ROOM end
  if fields > MAX_FIELDS then return nil, LARGE_HASH end
  local fields, bytes = call('HKEYS', key), 0
  for _, field in ipairs(fields) do bytes = bytes + #field end
  work = work + bytes + 512 * #fields
  for _, field in ipairs(bytes <= MAX_VALUE and fields or {}) do
    bytes = bytes + call('HSTRLEN', key, field)
  end
  if bytes > MAX_VALUE then return nil end
  if bytes > room then return nil, NO_ROOM end
  if bytes > MAX_HASH then return nil, LARGE_HASH end
  local parts = call('HGETALL', key)
  for i, part in ipairs(parts) do parts[i] = struct.pack('>I4c0', #part, part) end
  return table.concat(parts)
end

-- Gives a body and the value that it stands for. The body is empty for a value that is never kept.
-- Without a body, the second result says why.
local function readValue(key, room)
  local call, value, why = redis.call, nil, nil
  local kind = call('TYPE', key).ok
  if kind == 'string' then
    local length = call('STRLEN', key)
    if length <= MAX_VALUE and length > room then return nil, NO_ROOM end
    value = length <= MAX_VALUE and call('GET', key)
  elseif kind == 'hash' then
    value, why = readHash(key, room)
    if why then return nil, why end
  end
  if not value then return '', '' end
  work = work + #value
  local letter = string.sub(kind, 1, 1)
  if #value <= MAX_INLINE then return letter .. value, value end
  return string.upper(letter) .. string.sub(redis.sha1hex(value), 1, 20) .. #value, value
end
