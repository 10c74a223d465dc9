-- Changes and reads one part of a Cluster's index: slots, by when their bucket needs a worker.
-- The index cannot change atomically with a bucket, which lies in another slot. So writers only
-- bring a bucket's time forward. A worker marks the time (it ends in .5), visits the bucket, and
-- may put the time back only if no writer has touched the mark meanwhile.
-- The member `intact` lies beyond every time. Its absence tells a worker that the index was lost.
-- KEYS: the index.
-- ARGV: the mark of this worker's visits, or 0; beforeMs; how many due buckets to mark, and for how
-- long; then pairs of bucket and next time, which is -1 for an empty bucket.
-- Returns the index's next time, the time plus beforeMs, whether it was lost, and the marked buckets.
--#include clock

local index, ownMark, limit = KEYS[1], ARGV[1] + 0.5, ARGV[3]
local changes, empty = {}, { '' }

local function change(bucket, time)
  local count = #changes
  changes[count + 1], changes[count + 2] = time, bucket
end

for i = 5, #ARGV, 2 do
  local bucket, time = ARGV[i], tonumber(ARGV[i + 1])
  local current = tonumber(call('ZSCORE', index, bucket)) or math.huge
  if current == ownMark and time < 0 then
    empty[#empty + 1] = bucket
  elseif current == ownMark or (time >= 0 and time < current) then
    change(bucket, ARGV[i + 1])
  elseif time >= 0 and current % 1 ~= 0 then
    change(bucket, text(math.floor(current)))
  end
end
-- This also passes Redis's refusal when it is out of memory: a slot's place takes next to none.
call('ZREM', index, unpack(empty))

local cutOff, wasLost, buckets = now + ARGV[2], 0, {}
if limit ~= '0' then
  wasLost = call('ZADD', index, '+inf', 'intact')
  buckets = call('ZRANGEBYSCORE', index, '-inf', '(' .. text(cutOff), 'LIMIT', '0', limit)
  local mark = text(cutOff + ARGV[4]) .. '.5'
  for _, bucket in ipairs(buckets) do change(bucket, mark) end
end
if #changes > 0 then call('ZADD', index, unpack(changes)) end
local first = call('ZRANGEBYSCORE', index, '-inf', '(+inf', 'WITHSCORES', 'LIMIT', '0', '1')
return { tonumber(first[2]) or -1, cutOff, wasLost, buckets }
