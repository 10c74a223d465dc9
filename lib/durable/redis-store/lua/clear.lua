-- Deletes a page of a group's entries, with their share in the values, and at last its keys.
-- ARGV: the cursor of HSCAN.
-- Returns the next cursor, and whether the group had anything here.
--#include entries

local g = groupAt(1)
local existed = call('EXISTS', g.records, g.fired)
local page = call('HSCAN', g.records, ARGV[1], 'COUNT', '256')
local fields = page[2]
for i = 1, #fields, 2 do
  -- A field that the scan gives twice, or that a second run meets, must not release twice.
  if fields[i] ~= BASE and call('HDEL', g.records, fields[i]) == 1 then
    local e = parse(fields[i], fields[i + 1])
    release(e.key, e.body)
  end
end
if page[1] == '0' then call('UNLINK', g.records, g.due, g.leases, g.fired, g.aside) end
return { page[1], existed }
