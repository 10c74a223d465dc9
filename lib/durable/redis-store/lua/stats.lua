-- Counts a group's entries in one bucket. The work of a lease that has run out counts as due.
-- KEYS: the group's `due`, `leases` and `aside`. ARGV: the time; the same plus beforeMs.
-- Returns scheduled, retrying, due, running, dead, and the score of the oldest due entry or 0.
local call, due, leases, aside = redis.call, KEYS[1], KEYS[2], KEYS[3]
local all, dueCount, oldest = call('ZCARD', due), call('ZCOUNT', due, '-inf', '(' .. ARGV[2]), 0
if dueCount > 0 then oldest = tonumber(call('ZRANGE', due, '0', '0', 'WITHSCORES')[2]) end
if call('EXISTS', leases, aside) == 0 then return { all - dueCount, 0, dueCount, 0, 0, oldest } end

local running = call('ZCOUNT', leases, ARGV[1], '+inf')
local lapsed = call('ZCARD', leases) - running
if lapsed > 0 then
  local since = call('ZRANGE', leases, '0', '0', 'WITHSCORES')[2] + ARGV[2] - ARGV[1]
  if dueCount == 0 or since < oldest then oldest = since end
end
return {
  all - dueCount,
  call('ZCOUNT', aside, ARGV[1], '+inf'),
  dueCount + lapsed,
  running,
  call('ZCOUNT', aside, '-20000000000000', '(0'),
  oldest,
}
