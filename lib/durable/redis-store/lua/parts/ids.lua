local serial = 0

local function newId()
  serial = serial + 1
  return string.format('%s%03x', ARGV[1], serial)
end
