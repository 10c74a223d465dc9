-- Moves due members from `due` to `leases`. Records are left as they are: the attempt is counted
-- when the entry leaves `leases`.
-- KEYS: the members that are users' keys.
-- ARGV: the lease's length; beforeMs; for how long a member that is passed over is held; whether
-- entries of a lost lease are taken; whether the group watches; then the other members.
-- Results: the bucket's next time; whether it needs tidying; and for each member that it got to a
-- code, its content, { content, value or NO_COPY }, or { content } if its lease was lost.
--#include bucket
--#include record
--#include next

local GONE, OUTLIVED, NO_RECORD, NO_COPY = 0, 1, 2, 3
local MAX_BYTES = 524288

local leaseMs, beforeMs, holdMs, takesLost, watches = unpack(ARGV, 2, 6)
local g, members = groupAt(1, beforeMs), { unpack(KEYS, FIRST_KEY) }
local declared = #members
for i = 7, #ARGV do members[#members + 1] = ARGV[i] end
local results, leases, tombstones, bytes = { 0, 0 }, {}, {}, 0
local contents = #members > 0 and call('HMGET', g.records, unpack(members))

-- Redis frees an expired key when it is looked at, which takes milliseconds for a large hash.
-- A record's body begins at byte 32.
local last, hashBytes = #members, 0
for index = 1, declared do
  if contents[index] and string.byte(contents[index], 32) == LARGE_HASH_BYTE then
    hashBytes = hashBytes + select(2, copyOf('', select(4, struct.unpack(RECORD, contents[index]))))
    if hashBytes > MAX_BYTES then declared, last = index, index break end
  end
end
-- The look also makes Redis expire the keys, so that their events are no later than the tombstones.
local anyAlive = declared > 0 and call('EXISTS', unpack(members, 1, declared)) > 0 and watches == '1'
local leaseEnd, time = text(now + leaseMs), text(now)

local function passOver(member, result, untilTime)
  if call('ZREM', g.due, member) == 0 then return GONE end
  call('ZADD', g.due, text((untilTime or now + holdMs) + g.beforeMs), member)
  return result
end

local function claim(index, member, content)
  if not content then return call('ZSCORE', g.due, member) and NO_RECORD or GONE end
  local key, at = member, 1
  if isKeyedById(member) then
    local retryAt = tonumber(call('ZSCORE', g.aside, member))
    if retryAt and retryAt >= now then return passOver(member, GONE, retryAt) end
    local losses, _
    _, _, losses, key, _, at = struct.unpack(HISTORY, content)
    if losses > 0 and takesLost ~= '1' then return passOver(member, { content }) end
  end
  local deadline, state, _, body = struct.unpack(RECORD, content, at)
  if at == 1 and state ~= EXPIRED then
    if deadline >= now then return passOver(member, GONE, deadline - g.beforeMs) end
    if anyAlive and index <= declared and call('EXISTS', member) == 1 then
      return passOver(member, OUTLIVED)
    end
  end
  if call('ZREM', g.due, member) == 0 then return GONE end
  local count = #leases
  leases[count + 1], leases[count + 2] = leaseEnd, member
  if at == 1 and g.beforeMs == 0 then
    -- Even if this worker does not watch: in a rolling deploy another may.
    count = #tombstones
    tombstones[count + 1], tombstones[count + 2] = time, member
  end
  local copy, length = copyOf(key, body)
  if not copy then return content end
  local value = call('HGET', BASE, copy)
  bytes, breaches = bytes + length, breaches + (value and 0 or 1)
  return { content, value or NO_COPY }
end

for index = 1, last do
  results[index + 2] = claim(index, members[index], contents[index])
  if bytes > MAX_BYTES then break end
end
if #leases > 0 then call('ZADD', g.leases, unpack(leases)) end
if #tombstones > 0 then call('ZADD', g.fired, unpack(tombstones)) end
results[1], results[2] = nextTime(g)
return { results, -1, breaches }
