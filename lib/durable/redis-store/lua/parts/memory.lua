-- Out of memory, Redis lets a script grow data only after it has written something.
-- KEYS[1] must be a hash.
local function passOutOfMemory() redis.call('HDEL', KEYS[1], '') end
