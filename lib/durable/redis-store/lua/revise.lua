-- Sets or deletes fields of the registry, and gives it a new revision so that all read it again.
-- KEYS: the registry. ARGV: a random token; then per field its name and content, empty to delete it.
-- Returns how many fields it has deleted.
--#include memory

local call, registry, deleted = redis.call, KEYS[1], 0
if call('EXISTS', registry) == 0 then return 0 end
passOutOfMemory()
for i = 2, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    deleted = deleted + call('HDEL', registry, ARGV[i])
  else
    call('HSET', registry, ARGV[i], ARGV[i + 1])
  end
end
call('HSET', registry, 'revision', ARGV[1])
return deleted
