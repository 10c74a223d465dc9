-- Reading, changing and saving entries. Changes gather in the group until `commit`, since a
-- command costs more than its arguments.
--#include clock
--#include bucket
--#include copies
--#include memory

-- In `aside`, a retry has its time as its score, and a dead letter its deadline less one of these.
local DEAD, UNMATCHED = 2e13, 1e13

local earliest = -1

local function parse(member, content)
  local e, at = { member = member, key = member }, 1
  if isKeyedById(member) then
    e.attempts, e.token, e.losses, e.key, e.failure, at = struct.unpack(HISTORY, content)
  end
  e.deadline, e.state, e.id, e.body, at = struct.unpack(RECORD, content, at)
  e.trace, e.weight = string.sub(content, at), weigh(member, content, e.key, e.body)
  return e
end

-- Gives the contents of the members, of which any may be false.
local function open(g, members)
  local contents = call('HMGET', g.records, BASE, unpack(members))
  g.size = tonumber(table.remove(contents, 1)) or 0
  g.opened, g.saves, g.times, g.drops = g.size, {}, {}, {}
  return contents
end

local function find(g, member)
  local content = call('HGET', g.records, member)
  return content and parse(member, content)
end

local function save(g, e)
  local content = struct.pack(RECORD, e.deadline, e.state, e.id, #e.body, e.body) .. e.trace
  if e.token then
    content = struct.pack(HISTORY, e.attempts, e.token, e.losses, #e.key, e.key, #e.failure, e.failure)
      .. content
  end
  local weight, count = weigh(e.member, content, e.key, e.body), #g.saves
  g.saves[count + 1], g.saves[count + 2] = e.member, content
  g.size, e.weight = g.size + weight - (e.weight or 0), weight
end

local function schedule(g, e, time)
  local count = #g.times
  g.times[count + 1], g.times[count + 2] = text(time), e.member
  if earliest < 0 or time < earliest then earliest = math.max(time, 0) end
end

-- Queues an entry that has been claimed, which fences off the worker that had it.
local function requeue(g, e, time)
  e.token = e.token + 1
  save(g, e)
  schedule(g, e, time)
end

local function isRunning(g, e) return call('ZSCORE', g.leases, e.member) end

-- The caller takes a running entry off `leases`.
local function remove(g, e)
  g.drops[#g.drops + 1], g.size = e.member, g.size - e.weight
  if e.token then call('ZREM', g.aside, e.member, e.id) end
  release(e.key, e.body)
end

-- The score in `aside` under which the ids of a key's entries are found.
local function scoreOfKey(key)
  return text(-3e13 - tonumber(string.sub(redis.sha1hex(key), 1, 12), 16))
end

-- The key's entries that are keyed by id, or the newest that many. Ids begin with their time.
local function findByKey(g, key, most)
  local score, found = scoreOfKey(key), {}
  local older = most and math.max(call('ZCOUNT', g.aside, score, score) - most, 0) or 0
  for _, id in ipairs(call('ZRANGEBYSCORE', g.aside, score, score, 'LIMIT', text(older), '-1')) do
    local e = find(g, BASE .. id)
    if e and e.key == key then found[#found + 1] = e end
  end
  return found
end

-- Frees the key's name for another entry. The caller saves this one.
local function keyById(g, e)
  if e.token then return end
  g.drops[#g.drops + 1] = e.member
  e.member, e.attempts, e.token, e.losses, e.failure = BASE .. e.id, 0, 0, 0, ''
  call('ZADD', g.aside, scoreOfKey(e.key), e.id)
end

local function commit(g)
  if g.size ~= g.opened and g.size <= 0 then
    g.drops[#g.drops + 1] = BASE
  elseif g.size ~= g.opened then
    local count = #g.saves
    g.saves[count + 1], g.saves[count + 2] = BASE, text(g.size)
  end
  if #g.drops > 0 then
    call('HDEL', g.records, unpack(g.drops))
    call('ZREM', g.due, unpack(g.drops))
  end
  if #g.saves > 0 then call('HSET', g.records, unpack(g.saves)) end
  if #g.times > 0 then call('ZADD', g.due, unpack(g.times)) end
  return math.max(g.size, 0)
end

local function reply(g, results) return { results, earliest, breaches, commit(g) } end
