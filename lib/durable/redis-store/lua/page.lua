-- Reads a sorted set from after a member on, however many members have that member's score.
-- KEYS: the set. ARGV: the score and the member; the greatest score; how many at most.
-- Returns members and scores by turns.
local call, set, score, after = redis.call, KEYS[1], ARGV[1], ARGV[2]

-- Lua compares strings by the locale, and Redis by their bytes.
local function isAfter(member)
  for i = 1, math.min(#member, #after) do
    local difference = string.byte(member, i) - string.byte(after, i)
    if difference ~= 0 then return difference > 0 end
  end
  return #member > #after
end

local function range(from, to, ...)
  return call('ZRANGE', set, string.format('%.0f', from), string.format('%.0f', to), ...)
end

local low, high = call('ZCOUNT', set, '-inf', '(' .. score), call('ZCOUNT', set, '-inf', score)
while low < high do
  local middle = math.floor((low + high) / 2)
  if isAfter(range(middle, middle)[1]) then high = middle else low = middle + 1 end
end
local last = math.min(low + ARGV[4], call('ZCOUNT', set, '-inf', ARGV[3])) - 1
return last < low and {} or range(low, last, 'WITHSCORES')
