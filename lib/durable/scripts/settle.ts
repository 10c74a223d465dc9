import { bucketScript } from './bucket-script.js';

/**
 * `retry` carries a delay in milliseconds; `failed` and `unmatched` carry the error's text.
 * `returned` and `unmatched` had no call, and get their attempt back.
 */
export type Outcome = ['done' | 'returned'] | ['retry', number] | ['failed' | 'unmatched', string];

export const DONE: Outcome = ['done'];

/** `outcomes` is by id. Without it, all that the lease still holds is done. */
export type Settlement = [token: string, outcomes?: Record<string, Outcome>];

/**
 * Records what became of deliveries, and renews each lease that still holds some. Running it
 * twice changes nothing more. A lease that has moved on is left alone.
 * ARGV: the lease's length; the settlements, as JSON.
 * Returns, for each settlement that it got to, whether its lease was still there.
 */
export const SETTLE = bucketScript<(0 | 1)[]>(`
local held, moved = {}, 0
allowWrites()

local function apply(blob, outcomes)
  local kept = {}
  for _, d in ipairs(decodeAll(blob)) do
    local outcome = outcomes[idOf(d.record)]
    if not outcome then
      kept[#kept + 1] = encode(d.key, d.record, d.attempt, d.losses, '')
    elseif outcome[1] == 'retry' then
      d.losses = 0
      enqueue(group, d, now + outcome[2])
    elseif outcome[1] == 'returned' then
      d.attempt = d.attempt - 1
      enqueue(group, d, (headOf(d.record)))
    elseif outcome[1] == 'failed' then
      bury(d, 'f', outcome[2])
    elseif outcome[1] == 'unmatched' then
      d.attempt = d.attempt - 1
      bury(d, 'u', outcome[2])
    end
  end
  return concat(kept)
end

for i, settlement in ipairs(cjson.decode(ARGV[A + 1])) do
  local token, outcomes = settlement[1], settlement[2]
  local member = base .. 'lease:' .. token
  local blob = call('HGET', group.records, member)
  held[i] = blob and 1 or 0
  if blob then
    local rest = ''
    if outcomes then rest = next(outcomes) and apply(blob, outcomes) or blob end
    if rest == '' then
      erase(group, member, blob)
      call('ZREM', group.leases, token)
    else
      if rest ~= blob then store(group, member, rest, blob) end
      call('ZADD', group.leases, now + ARGV[A], token)
    end
    moved = moved + #blob
    if moved > MAX_BATCH / 4 then break end
  end
end
return finish(held)
`);
