-- Closes a bucket to the old release, and tells what is left to do there.
-- KEYS: the hash of sizes; per group its five keys of format 1, and its new `records` and `fired`.
-- Returns per group the time of its first remaining entry or -1, and whether it has any new key.
--#include fence
--#include remaining

fence(KEYS[1])
local reply = {}
for at = 2, #KEYS, 7 do
  reply[#reply + 1] = { remaining(at), redis.call('EXISTS', KEYS[at + 5], KEYS[at + 6]) }
end
return reply
