-- Begins the migration, from when on the release of format 1 refuses the ledger; or ends it.
-- KEYS: the registry; to end it on Cluster, each group's index of format 1.
-- ARGV: a random token; "begin" or "end".
--#include fence
--#include memory

local call, registry = redis.call, KEYS[1]
passOutOfMemory()
if ARGV[2] == 'begin' and call('HGET', registry, 'format') == '1' then
  -- Release 0.2.0 reads the field as a leader, the end of its lead, and its progress.
  call('HSET', registry, 'format', '2', 'revision', ARGV[1], 'migration', '- 0 0')
elseif ARGV[2] == 'end' and call('HDEL', registry, 'migration') == 1 then
  call('HSET', registry, 'revision', ARGV[1])
  -- Old workers would rebuild an index that was merely deleted.
  for i = 2, #KEYS do fence(KEYS[i]) end
end
