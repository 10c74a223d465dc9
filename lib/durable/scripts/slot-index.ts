import { Script } from '../../redis/script.js';
import { HOLD_MS } from './offer.js';

/** In place of a mark: a worker asks what is due. */
export const POLLING = -1;

type IndexReply = [next: number, mark: number, buckets: Buffer[], wasMissing: 0 | 1];

/**
 * The index cannot change atomically with a bucket, which lies in another slot. So writers only
 * bring a bucket's time forward. A worker marks the time (it ends in .5), visits the bucket, and
 * may put the time back only if no writer has touched the mark meanwhile.
 * The member `intact` lies beyond every time. Its absence tells a worker that the index was lost.
 * KEYS: the index.
 * ARGV: the mark of this worker's last visits, 0 for a writer, or `POLLING`; how many due buckets to
 * mark; then pairs of bucket and next time, which is -1 for an empty one.
 */
export const UPDATE_INDEX = new Script<IndexReply>(`
local call, index, ownMark = redis.call, KEYS[1], ARGV[1] + 0.5
-- Out of memory, Redis lets a script grow data only after it has written something.
call('ZREM', index, '')
local wasMissing = ARGV[1] == '${POLLING}' and call('ZADD', index, '+inf', 'intact') or 0
for i = 3, #ARGV, 2 do
  local bucket, time = ARGV[i], tonumber(ARGV[i + 1])
  local current = tonumber(call('ZSCORE', index, bucket)) or math.huge
  if current == ownMark and time < 0 then call('ZREM', index, bucket)
  elseif current == ownMark or (time >= 0 and time < current) then call('ZADD', index, time, bucket)
  elseif time >= 0 and current % 1 ~= 0 then call('ZADD', index, math.floor(current), bucket) end
end

local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local mark = now + ${HOLD_MS}
local buckets = call('ZRANGEBYSCORE', index, '-inf', '(' .. now, 'LIMIT', 0, ARGV[2])
for _, bucket in ipairs(buckets) do call('ZADD', index, mark + 0.5, bucket) end
local first = call('ZRANGEBYSCORE', index, '-inf', '(+inf', 'WITHSCORES', 'LIMIT', 0, 1)
return { tonumber(first[2]) or -1, mark, buckets, wasMissing }
`);
