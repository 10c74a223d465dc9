import { bucketScript } from './bucket-script.js';

export type ClaimResult = [
  visited: number,
  deliveries: Buffer,
  alive: number[],
  suspects: number[],
];

/**
 * Moves due members into one lease, named by the nonce, and spends an attempt on each.
 * KEYS: the members. One that is not a user's key is in the same slot and names no key.
 * ARGV: the lease's length; the attempts allowed; whether the group watches; whether the worker
 * will run the member alone.
 * Leaves out, and returns by index, keys that outlive their deadline and suspects of a crash.
 */
export const CLAIM = bucketScript<ClaimResult>(`
local attempts, watch, isAlone = tonumber(ARGV[A + 1]), ARGV[A + 2] == '1', ARGV[A + 3] == '1'
local claimed, parts, tombstones, alive, suspects, seen = {}, {}, {}, {}, {}, {}
local visited, moved, time = 0, 0, tostring(now)
allowWrites()
-- The look also makes Redis expire the keys.
local anyAlive = call('EXISTS', unpack(KEYS, K)) > 0 and watch

local function deliveryOf(member, content)
  if member:sub(1, #base) == base then
    local d = decode(content, 1)
    if isAlone or d.losses == 0 or (d.losses == 1 and d.attempt + 1 < attempts) then
      return encode(d.key, d.record, d.attempt + 1, d.losses, '')
    end
    suspects[#suspects + 1] = visited
    return nil
  end
  local deadline, state = headOf(content)
  if deadline >= now then return nil end
  if anyAlive and state ~= FINAL and call('EXISTS', member) == 1 then
    alive[#alive + 1] = visited
    return nil
  end
  local count = #tombstones
  tombstones[count + 1], tombstones[count + 2] = time, member
  return encode(member, content, 1, 0, '')
end

for i = K, #KEYS do
  local member = KEYS[i]
  local content = not seen[member] and call('HGET', group.records, member)
  local delivery = content and deliveryOf(member, content)
  if delivery then
    local count = #claimed + 1
    claimed[count], parts[count], seen[member] = member, delivery, true
    account(group, member, #content, -1)
    moved = moved + #delivery
  end
  visited = visited + 1
  if moved > MAX_BATCH then break end
end

local blob = concat(parts)
if #claimed > 0 then
  store(group, base .. 'lease:' .. nonce, blob)
  call('ZADD', group.leases, now + ARGV[A], nonce)
  call('HDEL', group.records, unpack(claimed))
  call('ZREM', group.due, unpack(claimed))
  -- Even if this worker does not watch: in a rolling deploy another may.
  if #tombstones > 0 then call('ZADD', group.fired, unpack(tombstones)) end
end
return finish({ visited, blob, alive, suspects })
`);
