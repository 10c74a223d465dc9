-- Counts again who refers to a page of the bucket's copies, and deletes those that are nobody's.
-- KEYS: those of all groups. ARGV: the cursor of HSCAN.
-- Results: the next cursor.
--#include entries

local function referencesTo(copy)
  local key, count = string.sub(copy, 21), 0
  for index = 1, (#KEYS - 2) / 5 do
    local g = groupAt(index)
    local entries = findByKey(g, key)
    entries[#entries + 1] = find(g, key) or nil
    for _, e in ipairs(entries) do
      if copyOf(key, e.body) == copy then count = count + 1 end
    end
  end
  return count
end

local cursor, page = unpack(call('HSCAN', BASE, ARGV[2], 'MATCH', '#*', 'COUNT', '64'))
passOutOfMemory()
for i = 1, #page, 2 do
  local counter, copy = page[i], string.sub(page[i], 2)
  local count = referencesTo(copy)
  if count ~= tonumber(page[i + 1]) then
    breaches = breaches + 1
    if count == 0 then call('HDEL', BASE, counter, copy) else call('HSET', BASE, counter, text(count)) end
  end
end
return { { cursor }, -1, breaches }
