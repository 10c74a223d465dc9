local call = redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- This close to its time, a key may get no further reading, so its value is read now.
local NEAR_MS = 1000

-- Some versions of Redis would pass a round number to a command as 1.7991e+12.
local function text(number) return string.format('%.0f', number) end
