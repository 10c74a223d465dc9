-- What all scripts on a bucket share. bucket-scripts.ts is their caller.
-- KEYS: the bucket's hash of values; a key that does not exist, which write.lua uses as its mark; five keys per group; users' keys.
-- Since one key is missing, Redis refuses the script in a slot that is half moved. It would
-- otherwise die there, with its work half done, on the first key that it has emptied.
-- ARGV[1] is a nonce, from which ids are made.
-- Each returns { results, the earliest time that it has scheduled or -1, breaches, sizes... }.
-- A script's own comment names its other keys and arguments, and its results.

-- The name of the hash of values also begins each member that is not a user's key.
local BASE, MARK = KEYS[1], KEYS[2]
-- Where users' keys begin, after one group's.
local FIRST_KEY = 8
-- How often the script has found the ledger to break its invariants.
local breaches = 0

local function groupAt(index, beforeMs)
  local at = 5 * index - 2
  return {
    records = KEYS[at], due = KEYS[at + 1], leases = KEYS[at + 2],
    fired = KEYS[at + 3], aside = KEYS[at + 4], beforeMs = tonumber(beforeMs),
  }
end

local function isKeyedById(member) return string.sub(member, 1, #BASE) == BASE end
