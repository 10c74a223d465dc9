-- Raises the registry's format, and lets one instance at a time move the entries. Two would do no
-- harm, but they would take twice as much of the server's time.
-- KEYS: the registry; on Cluster, each group's index of format 1.
-- ARGV: a random token; the instance's id; for how long it leads; the time before which it has moved
-- every entry, or "all" to end the migration.
-- Returns nothing once it has ended; else whether this instance leads, and the leader's time.
--#include clock
--#include fence

local registry, token, own, reached = KEYS[1], ARGV[1], ARGV[2], ARGV[4]
-- Out of memory, Redis lets a script grow data only after it has written something.
call('HDEL', registry, '')
if call('HGET', registry, 'format') == '1' then
  call('HSET', registry, 'format', '2', 'revision', token, 'migration', '- 0 0')
  reached = '0'
end
local state = call('HGET', registry, 'migration')
if not state then return {} end

if reached == 'all' then
  -- Old workers would rebuild an index that was merely deleted.
  for i = 2, #KEYS do fence(KEYS[i]) end
  call('HDEL', registry, 'migration')
  call('HSET', registry, 'revision', token)
  return {}
end

local leader, leadsUntil, leaderReached = string.match(state, '^(%S+) (%d+) (%d+)$')
if leader ~= own and tonumber(leadsUntil) >= now then return { 0, tonumber(leaderReached) } end
call('HSET', registry, 'migration', own .. ' ' .. text(now + ARGV[3]) .. ' ' .. reached)
return { 1, tonumber(reached) }
