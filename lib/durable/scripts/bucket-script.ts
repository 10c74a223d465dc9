import { MAX_VALUE_BYTES } from '../../core/durable.js';
import { Script } from '../../redis/script.js';
import { ID_LENGTH } from '../records.js';

/** Later than any deadline that matters, yet exact as a double. */
export const NEVER = 9e15;

/** What every bucket script answers: the bucket's size, and per group its next time or -1. */
export type BucketReply<Result> = [size: number, changed: 0 | 1, next: number[], result: Result];

/**
 * KEYS: the bucket's size, five keys per group, then the script's own from KEYS[K].
 * ARGV: the bucket's base, a nonce, the number of groups, their names, then its own from ARGV[A].
 * docs/ledger.md describes what is stored.
 */
const PRELUDE = `
local call, concat = redis.call, table.concat
local base, nonce, groupCount = ARGV[1], ARGV[2], tonumber(ARGV[3])
local K, A = 2 + 5 * groupCount, 4 + groupCount
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local NEVER, MAX_VALUE, ID_END = ${NEVER}, ${MAX_VALUE_BYTES}, ${9 + ID_LENGTH}
-- A script stops early once it has moved this many bytes, so that it never blocks for long.
local MAX_BATCH = 262144
local PENDING, EVICTED, FINAL = 0, 1, 2
local TOMBSTONE_MS = 40000

local groups = {}
for i = 1, groupCount do
  local at = 5 * i - 3
  groups[i] = { name = ARGV[3 + i], grown = 0, due = KEYS[at], records = KEYS[at + 1],
    leases = KEYS[at + 2], dead = KEYS[at + 3], fired = KEYS[at + 4] }
end
local group = groups[1]
local size, changed, serial = tonumber(call('HGET', KEYS[1], '*')) or 0, 0, 0

-- Out of memory, Redis lets a script grow data only after it has written something.
local function allowWrites() call('HDEL', group.records, base) end

local function account(g, member, length, sign)
  local bytes = sign * (2 * #member + length + 160)
  g.grown, size, changed = g.grown + bytes, size + bytes, 1
end

local function store(g, member, content, old)
  call('HSET', g.records, member, content)
  if old then account(g, member, #old, -1) end
  account(g, member, #content, 1)
end

local function erase(g, member, old)
  call('HDEL', g.records, member)
  account(g, member, #old, -1)
end

local function schedule(g, member, content, time, old)
  store(g, member, content, old)
  call('ZADD', g.due, time, member)
end

local function unschedule(g, member, old)
  erase(g, member, old)
  call('ZREM', g.due, member)
end

-- A record: deadline, state, id, body. Each new version of a key gets a new id.
local function newRecord(deadline, body)
  serial = serial + 1
  return struct.pack('>dB', deadline, PENDING) .. nonce .. string.format('%03x', serial) .. body
end
local function headOf(record) return struct.unpack('>dB', record) end
local function idOf(record) return string.sub(record, 10, ID_END) end
local function withHead(record, deadline, state)
  return struct.pack('>dB', deadline, state) .. string.sub(record, 10)
end

-- A delivery: a record whose deadline has passed, with its key and its history.
local DELIVERY = '>I4I4BI4I2'
local function encode(key, record, attempt, losses, failure)
  return struct.pack(DELIVERY, #record, attempt, losses, #key, #failure) .. key .. failure .. record
end
local function decode(blob, at)
  local recordLength, attempt, losses, keyLength, failureLength, keyAt = struct.unpack(DELIVERY, blob, at)
  local recordAt = keyAt + keyLength + failureLength
  return { key = string.sub(blob, keyAt, keyAt + keyLength - 1), attempt = attempt, losses = losses,
    record = string.sub(blob, recordAt, recordAt + recordLength - 1) }, recordAt + recordLength
end
local function decodeAll(blob)
  local deliveries, at = {}, 1
  while at <= #blob do deliveries[#deliveries + 1], at = decode(blob, at) end
  return deliveries
end

-- The attempt is part of the name, so that an old offer cannot start a retry early.
local function enqueue(g, d, time)
  local member = base .. idOf(d.record) .. d.attempt .. ':' .. d.key
  schedule(g, member, encode(d.key, d.record, d.attempt, d.losses, ''), time)
end

-- Frees the key's name for a new record, and leaves word that this expiry is taken care of.
local function seal(g, key, record)
  enqueue(g, { key = key, record = record, attempt = 0, losses = 0 }, (headOf(record)))
  if g.watch then call('ZADD', g.fired, now, key) end
end

local function bury(d, kind, failure)
  local name = kind .. idOf(d.record)
  store(group, base .. 'dead:' .. name, encode(d.key, d.record, d.attempt, 0, failure))
  call('ZADD', group.dead, 0, name)
end

local function bodyOf(key)
  local kind = call('TYPE', key).ok
  if kind == 'string' and call('STRLEN', key) <= MAX_VALUE then return 's' .. call('GET', key) end
  if kind ~= 'hash' then return '' end
  local fields, bytes, cursor = {}, 0, '0'
  repeat
    local page = call('HSCAN', key, cursor, 'COUNT', 64)
    for i = 1, #page[2], 2 do
      local field, value = page[2][i], page[2][i + 1]
      bytes = bytes + #field + #value
      if bytes > MAX_VALUE then return '' end
      fields[#fields + 1] = { field, value }
    end
    cursor = page[1]
  until cursor == '0'
  -- All of its fields may have run out, and cjson writes an empty table as an object.
  return 'h' .. (#fields > 0 and cjson.encode(fields) or '[]')
end

local function firstScore(key) return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) or math.huge end

local function nextTime(g)
  -- Tombstones are left a little longer than they must be, so that they go in batches.
  local time = math.min(firstScore(g.due), firstScore(g.leases), firstScore(g.fired) + TOMBSTONE_MS + 5000)
  if time == math.huge and call('EXISTS', g.dead) == 0 then return -1 end
  return math.min(time, NEVER)
end

local function finish(result)
  local times = {}
  for i, g in ipairs(groups) do
    if g.grown ~= 0 then
      for _, field in ipairs({ g.name, '*' }) do
        if call('HINCRBY', KEYS[1], field, g.grown) <= 0 then call('HDEL', KEYS[1], field) end
      end
    end
    times[i] = nextTime(g)
  end
  return { size, changed, times, result }
end
`;

export type BucketScript<Result> = Script<BucketReply<Result>>;

/** A script on one bucket. Its body ends with `return finish(result)`. */
export function bucketScript<Result>(body: string): BucketScript<Result> {
  return new Script(PRELUDE + body);
}
