-- Reads a key whose deadline is ahead, from the ledger if the key itself is gone.
-- KEYS: the key.
-- ARGV: per group whether it watches, and so takes a deleted key for gone.
-- Results: none; or the deadline, the body and the value; or the deadline alone for a large hash.
--#include clock
--#include bucket
--#include record
--#include deadline
--#include values
--#include eviction

local key = KEYS[#KEYS]
local deadline = deadlineOf(key)
if deadline >= 0 then
  local body, value = readValue(key, math.huge)
  return { { deadline, body, value }, -1, 0 }
end

local found = {}
for i = 1, deadline == -2 and (#KEYS - 3) / 5 or 0 do
  local content = call('HGET', groupAt(i).records, key)
  if content then
    local recorded, state, _, body = struct.unpack(RECORD, content)
    local isGone = state % REMINDED == EXPIRED or state % REMINDED == ALIVE and ARGV[i + 1] == '1' and cannotEvict()
    if recorded >= now and not isGone and (body ~= '' or #found == 0) then
      local copy = copyOf(key, body)
      found = { recorded, body, string.sub(body, 2) }
      if copy then found[3] = call('HGET', BASE, copy) end
    end
  end
end
return { found, -1, 0 }
