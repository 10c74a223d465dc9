-- Moves due members from `due` to `leases`. Records are left as they are: the attempt is counted
-- when the entry leaves `leases`.
-- KEYS: after the group's, the members that are users' keys.
-- ARGV: the lease's length; beforeMs; for how long a member that is passed over is held; whether
-- entries of a lost lease are taken; how many of the first KEYS were heard to be deleted, or -1 if
-- the group does not watch; then the other members.
-- Returns the bucket's next time, whether it needs tidying, and for each member that it got to:
-- its content; { content, value }; { content } if its lease was lost; or a code.
--#include keys
--#include record
--#include next

local GONE, OUTLIVED = 0, 1
local MAX_BYTES = 524288

local g, beforeMs, declared = groupAt(1), tonumber(ARGV[2]), #KEYS - 6
local members = { unpack(KEYS, 7) }
for i = 6, #ARGV do members[#members + 1] = ARGV[i] end
local reply, leases, tombstones, bytes = { 0, 0 }, {}, {}, 0
local contents = #members > 0 and call('HMGET', g.records, unpack(members))

-- Redis frees an expired key when it is looked at, which takes milliseconds for a large hash.
-- A record's body begins at byte 32, with "H" (72) for such a hash.
local last, hashBytes = #members, 0
for index = 1, declared do
  if contents[index] and string.byte(contents[index], 32) == 72 then
    hashBytes = hashBytes + select(2, copyOf('', select(4, struct.unpack(RECORD, contents[index]))))
    if hashBytes > MAX_BYTES then declared, last = index, index break end
  end
end
-- The look also makes Redis expire the keys, so that their events are no later than the tombstones.
local anyAlive = declared > 0 and call('EXISTS', unpack(KEYS, 7, 6 + declared)) > 0 and ARGV[5] ~= '-1'
local leaseEnd, time = text(now + ARGV[1]), text(now)

local function passOver(member, result, untilTime)
  if call('ZREM', g.due, member) == 0 then return GONE end
  call('ZADD', g.due, text((untilTime or now + ARGV[3]) + beforeMs), member)
  return result
end

local function claim(index, member, content)
  local key, at = member, 1
  if isAside(member) then
    local retryAt = tonumber(call('ZSCORE', g.aside, member))
    if retryAt and retryAt >= now then return passOver(member, GONE, retryAt) end
    local losses, _
    _, _, losses, key, _, at = struct.unpack('>I4I4BI4c0I2c0', content)
    if losses > 0 and ARGV[4] ~= '1' then return passOver(member, { content }) end
  end
  local deadline, state, _, body = struct.unpack(RECORD, content, at)
  if at == 1 and state ~= EXPIRED then
    if deadline >= now then return GONE end
    if state == ALIVE and index <= tonumber(ARGV[5]) then return passOver(member, GONE) end
    if anyAlive and index <= declared and call('EXISTS', member) == 1 then
      return passOver(member, OUTLIVED)
    end
  end
  if call('ZREM', g.due, member) == 0 then return GONE end
  local count = #leases
  leases[count + 1], leases[count + 2] = leaseEnd, member
  if at == 1 then
    -- Even if this worker does not watch: in a rolling deploy another may.
    count = #tombstones
    tombstones[count + 1], tombstones[count + 2] = time, member
  end
  local copy, length = copyOf(key, body)
  bytes = bytes + length
  return copy and { content, call('HGET', BASE, copy) or '' } or content
end

for index = 1, last do
  reply[index + 2] = contents[index] and claim(index, members[index], contents[index]) or GONE
  if bytes > MAX_BYTES then break end
end
if #leases > 0 then call('ZADD', g.leases, unpack(leases)) end
if #tombstones > 0 then call('ZADD', g.fired, unpack(tombstones)) end
reply[1], reply[2] = nextTime(g, beforeMs)
return reply
