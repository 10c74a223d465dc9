-- Reading what the client sends.
local PLUS = 43

-- A small value comes with its kind alone, and a large one with its whole body.
local function sentBody(head, value)
  if head == '-' then return '' end
  return #head == 1 and head .. value or head
end

-- A number stands for itself or, after a plus, for that much more than `start`.
local function sentNumber(sent, start)
  return string.byte(sent) == PLUS and start + sent or tonumber(sent)
end
