-- Tells by counting whether a group's keys in a bucket agree with each other.
-- ARGV: beforeMs.
-- Results: whether they do; the bucket's next time; whether its copies may be nobody's.
--#include entries
--#include next

local g = groupAt(1, ARGV[2])
open(g, {})
local records = call('HLEN', g.records) - (g.size ~= 0 and 1 or 0)
local places = call('ZCARD', g.due) + call('ZCARD', g.leases) + call('ZCOUNT', g.aside, text(-DEAD), '(0')
  + (g.beforeMs > 0 and call('ZCARD', g.fired) or 0)
-- Each entry that is keyed by id has its id in `aside`, and at most one more member there.
local ids = call('ZCOUNT', g.aside, '-inf', '(' .. text(-DEAD))
local agrees = records == places and ids <= records and call('ZCARD', g.aside) <= 2 * ids
if records == 0 and g.size ~= 0 then
  breaches = call('HDEL', g.records, BASE)
  g.size, g.opened = 0, 0
end
return reply(g, { agrees and 1 or 0, (nextTime(g)), records == 0 and call('EXISTS', BASE) or 0 })
