import { bucketScript } from './bucket-script.js';

/** How long other workers pass over what was offered to one. */
export const HOLD_MS = 250;

/**
 * Names the oldest due members, so that a claim can declare their keys, and holds them briefly.
 * An offer that is never claimed costs nothing. It also recovers leases and clears tombstones.
 * ARGV: how many members at most; the attempts allowed.
 */
export const OFFER = bucketScript<Buffer[]>(`
local limit, attempts = ARGV[A], tonumber(ARGV[A + 1])
allowWrites()

local token = call('ZRANGEBYSCORE', group.leases, '-inf', '(' .. now, 'LIMIT', 0, 1)[1]
if token then
  local member = base .. 'lease:' .. token
  local blob = call('HGET', group.records, member) or ''
  erase(group, member, blob)
  call('ZREM', group.leases, token)
  for _, d in ipairs(decodeAll(blob)) do
    -- After one loss the last attempt runs alone, so only the culprit of a crash ends here.
    if d.losses > 0 and d.attempt >= attempts then
      bury(d, 'f', 'The instance died or stalled while it handled this key')
    else
      d.losses = math.min(d.losses + 1, 2)
      enqueue(group, d, (headOf(d.record)))
    end
  end
end

local stale = call('ZCOUNT', group.fired, '-inf', now - TOMBSTONE_MS)
if stale > 0 then call('ZREMRANGEBYRANK', group.fired, 0, math.min(stale, 1024) - 1) end

local members = call('ZRANGEBYSCORE', group.due, '-inf', '(' .. now, 'LIMIT', 0, limit)
local holds, holdEnd = {}, tostring(now + ${HOLD_MS})
for i, member in ipairs(members) do holds[2 * i - 1], holds[2 * i] = holdEnd, member end
if #members > 0 then call('ZADD', group.due, unpack(holds)) end
return finish(members)
`);
