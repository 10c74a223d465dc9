-- A record: deadline, state, id, body, and the trace context. docs/ledger.md has the bytes.
local RECORD = '>dBc21Bc0'

-- The state is what became of the key, plus flags for reminders.
local ALIVE, EVICTED, EXPIRED, IN_DOUBT = 0, 1, 2, 3
local REMINDED, WITHDRAWN = 4, 8

-- For a body that refers to a value in the bucket's hash: the field there, and the value's length.
local function copyOf(key, body)
  local kind = string.byte(body)
  if kind ~= 83 and kind ~= 72 then return nil, 0 end
  return string.sub(body, 2, 21) .. key, tonumber(string.sub(body, 22))
end
