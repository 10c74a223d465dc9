-- Puts a string in the place of a key of format 1, so that the old release's scripts fail on it.
-- All that touch a bucket begin by reading its hash of sizes, and then acknowledge nothing more.
-- A fence has to last only until those instances have read the registry again.
local function fence(key)
  if redis.call('TYPE', key).ok == 'string' then return end
  redis.call('UNLINK', key)
  redis.call('SET', key, 'migrated', 'PX', '3600000')
end
