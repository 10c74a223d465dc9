-- Reading what the client sends.

-- A small value comes with its kind alone, and a large one with its whole body.
local function sentBody(head, value)
  if head == '-' then return '' end
  return #head == 1 and head .. value or head
end

-- An allowance is the size up to which a group may grow here or, after a plus, by how much.
local function limitOf(size, allowance)
  return string.byte(allowance) == 43 and size + allowance or tonumber(allowance)
end
