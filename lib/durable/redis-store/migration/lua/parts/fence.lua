-- Every script of format 1 begins by reading the bucket's hash of sizes, which is KEYS[1]. With a
-- string in its place they all fail, so the old release acknowledges nothing more in this bucket.
-- The fence has to last only until those instances have read the registry again.
if redis.call('TYPE', KEYS[1]).ok ~= 'string' then
  -- Out of memory, Redis lets a script grow data only after it has written something.
  redis.call('UNLINK', KEYS[1])
  redis.call('SET', KEYS[1], 'migrated', 'PX', '3600000')
end
