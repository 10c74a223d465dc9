-- KEYS begin with the bucket's hash of values, and then five keys per group.
-- The name of that hash also begins each field that is not a user's key.
local BASE = KEYS[1]

local function groupAt(index)
  local at = 5 * index - 3
  return {
    records = KEYS[at], due = KEYS[at + 1], leases = KEYS[at + 2],
    fired = KEYS[at + 3], aside = KEYS[at + 4],
  }
end

local function isAside(member) return string.sub(member, 1, #BASE) == BASE end
