-- Makes the invariants hold for one member. Where it cannot know, it errs towards delivering.
--#include entries
--#include ids

local function breach(count) breaches = breaches + (count or 1) end

local function mendWithoutRecord(g, member, due, lease)
  if isKeyedById(member) then
    -- Its key was in the record, so there is nothing to deliver.
    breach(call('ZREM', g.due, member) + call('ZREM', g.leases, member))
    return breach(call('ZREM', g.aside, member, string.sub(member, #BASE + 1)))
  end
  if g.beforeMs > 0 then breach(call('ZREM', g.fired, member)) end
  if not (due or lease) then return end
  breach()
  call('ZREM', g.leases, member)
  local deadline = due or now - 1
  local e = { member = member, key = member, deadline = deadline, state = IN_DOUBT, id = newId(), body = '', trace = '' }
  save(g, e)
  schedule(g, e, deadline)
end

local function mend(g, member, content)
  local due, lease = tonumber(call('ZSCORE', g.due, member)), call('ZSCORE', g.leases, member)
  if not content then return mendWithoutRecord(g, member, due, lease) end
  local e = parse(member, content)
  if not e.token and e.state >= REMINDED then
    breach(call('ZREM', g.due, member) + call('ZREM', g.leases, member))
    return breach(call('ZADD', g.fired, 'NX', text(e.deadline), member))
  end
  local aside = e.token and tonumber(call('ZSCORE', g.aside, member))
  local isDead = aside and aside < 0
  if e.token then breach(call('ZADD', g.aside, 'NX', scoreOfKey(e.key), e.id)) end
  if not e.token and g.beforeMs > 0 then breach(call('ZREM', g.fired, member)) end
  if due and lease then breach(call('ZREM', g.leases, member)) end
  if isDead and (due or lease) then breach(call('ZREM', g.aside, member)) end
  if not (due or lease or isDead) then
    breach()
    schedule(g, e, aside and aside + g.beforeMs or e.deadline)
  end
end
