import { bucketScript } from './bucket-script.js';

/** Changes nothing: the reply's size and next time are all that is wanted. */
export const PEEK = bucketScript<0>('return finish(0)');

/** The work of a lease that has run out counts as due. */
export const STATS = bucketScript<[scheduled: number, due: number, running: number, dead: number]>(`
local due, running = call('ZCOUNT', group.due, '-inf', '(' .. now), 0
local scheduled = call('ZCARD', group.due) - due
local leases = call('ZRANGE', group.leases, 0, -1, 'WITHSCORES')
for i = 1, #leases, 2 do
  local count = #decodeAll(call('HGET', group.records, base .. 'lease:' .. leases[i]) or '')
  if tonumber(leases[i + 1]) < now then due = due + count else running = running + count end
end
return finish({ scheduled, due, running, call('ZCARD', group.dead) })
`);

export type DeadLetterAction = 'read' | 'replay' | 'discard';

/**
 * Acts on a page of dead letters, named `f<id>` if they failed and `u<id>` if no pattern matched.
 * ARGV: the action; the range of names, as ZRANGEBYLEX takes it; how many at most.
 */
export const DEAD_LETTERS = bucketScript<[count: number, lastName: Buffer, read: Buffer]>(`
local action, read, count, last, moved = ARGV[A], {}, 0, '', 0
for _, name in ipairs(call('ZRANGEBYLEX', group.dead, ARGV[A + 1], ARGV[A + 2], 'LIMIT', 0, ARGV[A + 3])) do
  local member = base .. 'dead:' .. name
  local content = call('HGET', group.records, member)
  if action == 'read' then
    read[#read + 1] = content
  else
    erase(group, member, content)
    call('ZREM', group.dead, name)
  end
  if action == 'replay' then
    local d = decode(content, 1)
    d.attempt = 0
    enqueue(group, d, (headOf(d.record)))
  end
  count, last, moved = count + 1, name, moved + #content
  if moved > MAX_BATCH then break end
end
return finish({ count, last, concat(read) })
`);

/** Returns whether the group had anything in the bucket. */
export const REMOVE = bucketScript<number>(`
local removed = call('UNLINK', group.due, group.records, group.leases, group.dead, group.fired)
group.grown = -(tonumber(call('HGET', KEYS[1], group.name)) or 0)
size = size + group.grown
return finish(removed)
`);
