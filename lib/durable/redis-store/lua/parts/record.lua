-- A record: deadline, state, id, body, and the trace context. docs/internals/ledger.md has the bytes.
local RECORD = '>dBc21Bc0'
-- What an entry that is keyed by id has before its record: attempts, fencing token, losses, key, error.
local HISTORY = '>I4I4BI4c0I2c0'

-- The state is what became of the key, plus flags for reminders.
local ALIVE, EVICTED, EXPIRED, IN_DOUBT = 0, 1, 2, 3
local REMINDED, WITHDRAWN = 4, 8

-- The letters "S" and "H", with which a body begins that refers to a copy.
local LARGE_STRING_BYTE, LARGE_HASH_BYTE = 83, 72

-- For a body that refers to a value in the bucket's hash: the field there, and the value's length.
local function copyOf(key, body)
  local kind = string.byte(body)
  if kind ~= LARGE_STRING_BYTE and kind ~= LARGE_HASH_BYTE then return nil, 0 end
  return string.sub(body, 2, 21) .. key, tonumber(string.sub(body, 22))
end
