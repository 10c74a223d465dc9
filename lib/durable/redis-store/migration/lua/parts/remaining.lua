-- When the first of a group's remaining entries needs a worker, or -1 if nothing remains.
-- The group's keys of format 1 begin at KEYS[at]: due, leases, dead, fired, records.
local function remaining(at)
  local call = redis.call
  if call('EXISTS', unpack(KEYS, at, at + 3)) == 0 then return -1 end
  if call('EXISTS', KEYS[at + 1]) == 1 then return 0 end
  local time = tonumber(call('ZRANGE', KEYS[at], '0', '0', 'WITHSCORES')[2]) or 9e15
  return math.max(math.min(time, 9e15), 0)
end
