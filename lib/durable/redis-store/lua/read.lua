-- Reads a key whose deadline is ahead, from the ledger if the key itself is gone.
-- KEYS: after those of the groups, the key.
-- Returns nothing; or the deadline, the body and the value; or the deadline alone for a large hash.
--#include clock
--#include keys
--#include record
--#include deadline
--#include values

local key = KEYS[#KEYS]
local deadline = deadlineOf(key)
if deadline >= 0 then
  local body, value = readValue(key, math.huge)
  return { deadline, body, value }
end

local found = {}
for i = 1, deadline == -2 and (#KEYS - 2) / 5 or 0 do
  local content = call('HGET', groupAt(i).records, key)
  if content then
    local recorded, state, _, body = struct.unpack(RECORD, content)
    if recorded >= now and state % REMINDED ~= EXPIRED and (body ~= '' or #found == 0) then
      local copy = copyOf(key, body)
      found = { recorded, body, copy and call('HGET', BASE, copy) or string.sub(body, 2) }
    end
  end
end
return found
