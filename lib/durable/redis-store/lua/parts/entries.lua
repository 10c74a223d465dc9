-- Reading, changing and saving entries. Changes gather in the group until `commit`, since a
-- command costs more than its arguments.
--#include clock
--#include keys
--#include copies

-- What an entry that is set aside has before its record: attempts, turn, losses, key and error.
local HISTORY = '>I4I4BI4c0I2c0'

local function parse(member, content)
  local e, at = { member = member, key = member }, 1
  if isAside(member) then
    e.attempts, e.turn, e.losses, e.key, e.failure, at = struct.unpack(HISTORY, content)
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
  if e.turn then
    content = struct.pack(HISTORY, e.attempts, e.turn, e.losses, #e.key, e.key, #e.failure, e.failure)
      .. content
  end
  local weight, count = weigh(e.member, content, e.key, e.body), #g.saves
  g.saves[count + 1], g.saves[count + 2] = e.member, content
  g.size, e.weight = g.size + weight - e.weight, weight
end

local function schedule(g, e, time)
  local count = #g.times
  g.times[count + 1], g.times[count + 2] = time, e.member
end

-- The caller takes a running entry off `leases`.
local function remove(g, e)
  g.drops[#g.drops + 1], g.size = e.member, g.size - e.weight
  if e.turn then call('ZREM', g.aside, e.member, e.id) end
  release(e.key, e.body)
end

-- The score in `aside` under which the ids of a key's entries are found.
local function scoreOfKey(key)
  return text(-3e13 - tonumber(string.sub(redis.sha1hex(key), 1, 12), 16))
end

local function nameById(g, e)
  e.member, e.attempts, e.turn, e.losses, e.failure = BASE .. e.id, 0, 0, 0, ''
  call('ZADD', g.aside, scoreOfKey(e.key), e.id)
end

-- Frees the key's name for another entry. The caller saves this one.
local function setAside(g, e)
  if e.turn then return end
  g.drops[#g.drops + 1] = e.member
  nameById(g, e)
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
  return g.size
end

-- Out of memory, Redis lets a script grow data only after it has written something.
local function passOutOfMemory(g) call('ZREM', g.due, BASE) end
