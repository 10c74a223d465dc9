// What the promises of durable groups allow for one story's keys.
//
// A step ran at some moment between two readings of the server's clock, so it may be open whether
// a deadline had passed by then, or whether a call with a lost reply took effect. The model keeps
// a "world" for every possibility that fits the replies. The handler's calls must fit one of them.
// A slow machine only widens the intervals, which makes more worlds and never a false alarm.
import { isDamaged, judgeDamaged } from './damage.js';
import { endDeadlines, explainsReminders, noteDeadline, noteReading } from './reminders.js';
import { isValueOf, textOf } from './values.js';

/**
 * @typedef {object} Step
 * @property {string} action Of `ExpiringKeys` in lower case, of another client in upper case, or
 *   `read`: the ledger was seen to agree with the key, whose existence is the result.
 * @property {string} key
 * @property {string} [target] Of a RENAME.
 * @property {string} [value]
 * @property {string} [ifValue]
 * @property {Span} [deadline]
 * @property {number} [byMs] Of an extension.
 * @property {Span} ran
 * @property {boolean | 'unknown'} result
 *
 * @typedef {{ from: number, to: number }} Span Milliseconds on the server's clock, inclusive.
 *
 * @typedef {object} Rules
 * @property {boolean} isFaultless No instance died, and no link broke.
 * @property {boolean} isAlwaysHeard Some instance listened, from the first step to the last call.
 * @property {number} horizon The run has waited for all deadlines before this time.
 * @property {Span[]} [evictions] When Redis evicted every key that had a TTL.
 * @property {boolean} [losesWrites] Redis may have lost what no caller had been promised.
 * @property {import('./damage.js').Damage[]} [damages]
 * @property {boolean} [maySlip] Redis may have postponed the story's deadlines.
 * @property {number} [beforeMs] Of a group of reminders.
 */

/** For a deadline that is further away, `expire()` leaves the reading of the value to the instances. */
const NEAR_MS = 1000;

const newKey = () => ({
  /** `undefined` while the key does not exist. */
  value: undefined,
  deadline: undefined,
  /** Whether the ledger is known to agree with the key. */
  isExact: true,
  /** Whether the ledger may have its deadline, but a value that another client has replaced unheard. */
  mayLackValue: false,
  /** Every value that it has had. */
  values: [],
  /** Deadlines that another client has replaced, and that the ledger may still hold. */
  stale: [],
  hasExpired: false,
  wasDeleted: false,
  /**
   * One delivery each. Only an exact one is certain to come, and with its value and deadline. An
   * optional one is of a deadline that the key no longer had. Where it has `inDoubt`, so must its calls.
   */
  expiries: [],
  /** Whether an expiry that was not exact must lead to a call, merged with others or not. */
  isOwed: false,
  isExcused: false,
  /** Redis has evicted it, and the ledger stands in. */
  isEvicted: false,
  /** How many of the run's evictions are behind it. */
  evictions: 0,
  /** See reminders.js. */
  terms: [],
});

/** Events that are read together vouch only for the last key of their name that has gone. */
function allowDoubt(key) {
  for (const each of key.expiries) each.inDoubt ||= undefined;
}

/** P3: a deadline that has passed is final, and a group that has listened has no doubt of it. */
function expire(key, rules) {
  const { value, deadline, isExact, mayLackValue } = key;
  // After a deletion, an `expired` that is heard late could be that of either key of this name.
  const inDoubt = rules.isAlwaysHeard && !key.wasDeleted ? false : undefined;
  allowDoubt(key);
  key.expiries.push({ isExact, mayLackValue, value, deadline, notBefore: deadline.from, inDoubt });
  if (!isExact && rules.isAlwaysHeard) key.isOwed = true;
  Object.assign(key, { value: undefined, deadline: undefined, hasExpired: true, isEvicted: false });
}

/** Only proof takes an expiry away: from that time on, a stale deadline may fire. */
function lackProof(key, time) {
  for (const { from, inDoubt } of key.stale.splice(0)) {
    const notBefore = Math.max(from, time);
    key.expiries.push({ isOptional: true, isStale: true, notBefore, inDoubt });
  }
}

/** The ledger agrees with the key again, so no stale deadline that is still ahead can fire. */
function agree(key, { ran }) {
  key.expiries = key.expiries.filter((each) => !each.isOptional || each.notBefore <= ran.to);
  endDeadlines(key, ran.to);
  Object.assign(key, { isExact: true, mayLackValue: false, stale: [] });
}

function write(key, value, deadline) {
  if (value !== undefined) key.values.push(value);
  Object.assign(key, { value, deadline: deadline && { ...deadline } });
}

function writeAsOwner(key, step, rules, value, deadline) {
  noteDeadline(key, deadline, step.ran, true, rules);
  // The script cannot know what a group has heard, and has not recorded yet.
  lackProof(key, step.ran.from);
  const keepsValue = step.action === 'expire' || step.action === 'extend';
  const isUnheard = !rules.isAlwaysHeard && (!key.isExact || key.mayLackValue);
  key.isEvicted &&= keepsValue;
  write(key, value, deadline);
  agree(key, step);
  key.mayLackValue = keepsValue && isUnheard && deadline.to - step.ran.from > NEAR_MS;
  return true;
}

function writeAsOther(key, step, rules, value, deadline) {
  if (key.deadline) key.stale.push(key.deadline);
  // Heard late, another key of this name spoils the proof too, be it an earlier or a later one.
  if (!rules.isAlwaysHeard || key.hasExpired || !exists(key)) lackProof(key, step.ran.from);
  noteDeadline(key, deadline, step.ran, false, rules);
  write(key, value, deadline);
  Object.assign(key, { isExact: false, isEvicted: false });
  return true;
}

/** If a deadline that was ahead of a deletion fires all the same, it is in doubt. */
function deleteAsOther(key, step, rules) {
  if (exists(key)) allowDoubt(key);
  key.wasDeleted = true;
  // An entry that stands in for an evicted key has nothing to do with a later key of that name.
  if (!rules.evictions?.length) {
    const ahead = [
      ...key.stale.filter(({ from }) => from > step.ran.to),
      ...key.expiries.filter(({ isStale, notBefore }) => isStale && notBefore > step.ran.to),
      ...(key.deadline && (!rules.maySlip || key.deadline.from > step.ran.to)
        ? [key.deadline]
        : []),
    ];
    for (const each of ahead) each.inDoubt = true;
  }
  return writeAsOther(key, step, rules);
}

/** P1: an evicted key fires all the same, as far as the ledger knew it. */
function evict(key, ran, rules) {
  key.evictions++;
  if (!key.deadline) return;
  if (key.isExact) key.isEvicted = true;
  else writeAsOther(key, { ran }, rules);
}

const exists = (key) => key.value !== undefined;
const isInRedis = (key) => exists(key) && !key.isEvicted;

/** A missing key is judged by its copy, and a ledger that is behind may have any earlier value. */
function mayMatch(key, { ifValue }) {
  if (ifValue === undefined) return true;
  return exists(key) ? key.value === ifValue : key.values.includes(ifValue);
}

/** Each changes the keys and returns the reply. Where either reply is right, it takes the step's. */
const ACTIONS = {
  set: (key, step, rules) => writeAsOwner(key, step, rules, step.value, step.deadline),

  expire(key, step, rules) {
    if (exists(key)) return writeAsOwner(key, step, rules, key.value, step.deadline);
    if (key.isExact || !step.result) return false;
    // It has moved the record of a key whose end the ledger had not learnt of yet.
    mayFire(key, step, rules);
    return (key.isExcused = true);
  },

  setIfAbsent(key, step, rules) {
    if (exists(key) || (!key.isExact && !step.result)) return false;
    return ACTIONS.set(key, step, rules);
  },

  extend(key, step, rules) {
    if (!key.deadline) return !exists(key) && ACTIONS.expire(key, step, rules);
    const from = Math.max(key.deadline.from + step.byMs, step.deadline.from);
    const to = Math.min(key.deadline.to + step.byMs, step.deadline.to);
    return from <= to ? writeAsOwner(key, step, rules, key.value, { from, to }) : 'impossible';
  },

  cancel(key, step, rules) {
    if (!key.deadline && (key.isExact || !step.result)) return false;
    key.isExcused ||= !exists(key);
    allowDoubt(key);
    return writeAsOwner(key, step, rules, undefined, undefined);
  },

  read(key, step, rules) {
    agree(key, step);
    noteReading(key, step.ran, rules);
    return isInRedis(key);
  },

  SET: (key, step, rules) => writeAsOther(key, step, rules, step.value, step.deadline),
  DEL: (key, step, rules) => isInRedis(key) && deleteAsOther(key, step, rules),
  PERSIST: (key, step, rules) =>
    isInRedis(key) && !!key.deadline && writeAsOther(key, step, rules, key.value),
  PEXPIRE: (key, step, rules) =>
    isInRedis(key) && writeAsOther(key, step, rules, key.value, step.deadline),

  HSET(key, step, rules) {
    const { value, deadline } = isInRedis(key) ? key : {};
    if (typeof value === 'string') return false;
    return writeAsOther(key, step, rules, { ...value, [step.value]: '1' }, deadline);
  },

  RENAME(key, step, rules, world) {
    if (!isInRedis(key)) return false;
    writeAsOther(world[step.target], step, rules, key.value, key.deadline);
    return deleteAsOther(key, step, rules);
  },
};

/** The step's deadline may lead to a call, though the key does not have it. */
function mayFire(key, { value, deadline, ran }, rules) {
  key.values.push(value);
  key.expiries.push({ isOptional: true, notBefore: deadline.from });
  noteDeadline({ terms: key.terms }, deadline, ran, false, rules);
}

const copy = (world) => JSON.parse(JSON.stringify(world));

/** The world with the key's deadline passed, or still ahead, or both if the clock cannot tell. */
function passTime(world, name, ran, rules) {
  const { deadline } = world[name];
  if (!deadline || ran.to < deadline.from) return [world];
  const later = copy(world);
  expire(later[name], rules);
  return ran.from <= deadline.to ? [world, later] : [later];
}

/** The world after each eviction that came before that time, or may have. */
function passEvictions(world, name, ran, rules) {
  const next = rules.evictions?.[world[name].evictions];
  if (!next || next.from > ran.to) return [world];
  const later = passTime(copy(world), name, next, rules).flatMap((each) => {
    evict(each[name], next, rules);
    return passEvictions(each, name, ran, rules);
  });
  return next.to < ran.from ? later : [world, ...later];
}

/** A failover has undone the step, but only after it has led to a call, and its `expired` to one. */
function undone(world, step, rules) {
  const lost = copy(world);
  mayFire(lost[step.key], step, rules);
  mayFire(lost[step.key], step, rules);
  return lost;
}

function takeStep(worlds, step, rules) {
  for (const name of step.target ? [step.key, step.target] : [step.key]) {
    worlds = worlds.flatMap((world) => passEvictions(world, name, step.ran, rules));
    worlds = worlds.flatMap((world) => passTime(world, name, step.ran, rules));
  }
  // On older servers a TTL that runs out while PEXPIRE runs makes it a deletion.
  const mayDelete = step.action === 'PEXPIRE' && step.ran.to >= step.deadline.from;
  return (mayDelete ? ['PEXPIRE', 'DEL'] : [step.action]).flatMap((action) =>
    worlds.flatMap((before) => {
      const after = copy(before);
      const key = after[step.key];
      const reply = mayMatch(key, step) && ACTIONS[action](key, step, rules, after);
      if (step.result !== 'unknown') return reply === step.result ? [after] : [];
      return [rules.losesWrites && step.deadline ? undone(before, step, rules) : before, after];
    }),
  );
}

/** P2: never early. P6: the right value. */
function fits(call, expiry, key) {
  // Only the delivery of a write that a failover has undone may be left unfinished.
  if (call.startedAt < expiry.notBefore || !(call.hasSucceeded || expiry.isOptional)) return false;
  if (expiry.inDoubt !== undefined && call.doubts.includes(!expiry.inDoubt)) return false;
  if (!expiry.isExact) return isValueOf(key, call.value);
  const { from, to } = expiry.deadline;
  const isOnDeadline = from <= call.expiredAt && call.expiredAt <= to;
  if (expiry.mayLackValue) return isOnDeadline && isValueOf(key, call.value);
  return isOnDeadline && textOf(call.value) === textOf(expiry.value);
}

/** P1: every exact expiry has a delivery. P2, P3: every delivery has an expiry of its own. */
function canPair([delivery, ...others], expiries, key) {
  if (!delivery) return !expiries.some(({ isExact }) => isExact);
  return expiries.some((expiry, index) => {
    const rest = expiries.filter((_, at) => at !== index);
    return fits(delivery, expiry, key) && canPair(others, rest, key);
  });
}

function explains(world, deliveries, rules) {
  return Object.entries(world).every(([name, key]) => {
    const own = deliveries.filter((delivery) => delivery.key === name);
    if (rules.beforeMs) return explainsReminders(key, own, rules);
    const isOwed = rules.isAlwaysHeard && key.isOwed && !key.isExcused;
    return (own.length > 0 || !isOwed) && canPair(own, key.expiries, key);
  });
}

const isDone = ({ outcome }) => outcome === 'done';

/** P5: the calls under one `id` are attempts at one delivery, until one succeeds. */
function judgeAttempts(calls, rules) {
  const { beforeMs = 0 } = rules;
  // A reminder's retries follow its key's deadline, and end with it.
  const contents = calls.map(({ value, expiredAt }) =>
    [textOf(value), !beforeMs && expiredAt].join(),
  );
  if (new Set(contents).size > 1) return 'one id was given to different expiries';
  if (calls.some((call) => call.startedAt < call.expiredAt - beforeMs)) return 'a call came early';
  if (!rules.losesWrites && new Set(calls.map(({ attempt }) => attempt)).size < calls.length) {
    return 'an attempt was made twice';
  }
  if (!calls.some(isDone)) {
    return beforeMs || rules.losesWrites ? undefined : 'a delivery never succeeded';
  }
  const isOnce = calls.every(
    ({ attempt, outcome }) =>
      attempt <= calls.length && outcome === (attempt === calls.length ? 'done' : 'threw'),
  );
  return rules.isFaultless && !isOnce ? 'a delivery was repeated without a fault' : undefined;
}

/**
 * Says what is wrong with one group's calls for one story's keys, if anything is.
 * @param {string[]} keys
 * @param {Step[]} steps
 * @param {import('../support/instance.js').Call[]} calls
 * @param {Rules} rules
 * @returns {string | undefined}
 */
export function judge(keys, steps, calls, rules) {
  if (isDamaged(steps, rules)) return judgeDamaged(keys, steps, calls, rules);
  let worlds = [Object.fromEntries(keys.map((name) => [name, newKey()]))];
  for (const step of steps) {
    worlds = takeStep(worlds, step, rules);
    if (worlds.length === 0) return `${step.action} gave the wrong answer`;
  }
  const end = { from: Infinity, to: Infinity };
  for (const name of keys)
    worlds = worlds.flatMap((world) => passEvictions(world, name, end, rules));
  for (const key of rules.beforeMs ? [] : worlds.flatMap(Object.values)) {
    if (key.deadline?.from < rules.horizon) expire(key, rules);
  }
  const ids = [...new Set(calls.map(({ id }) => id))];
  const attempts = ids.map((id) => calls.filter((call) => call.id === id));
  const problem = attempts.map((own) => judgeAttempts(own, rules)).find(Boolean);
  if (problem) return problem;

  const firsts = attempts.map((own) => ({
    ...own.reduce((a, b) => (b.startedAt < a.startedAt ? b : a)),
    hasSucceeded: own.some(isDone),
    doubts: own.map(({ inDoubt }) => inDoubt),
  }));
  if (worlds.some((world) => explains(world, firsts, rules))) return undefined;
  if (rules.beforeMs) return 'a reminder is missing, repeated or wrong';
  const explainsBut = (doubt) => {
    const rest = firsts.map((call) => ({
      ...call,
      doubts: call.doubts.filter((d) => d !== doubt),
    }));
    return worlds.some((world) => explains(world, rest, rules));
  };
  if (explainsBut(true)) return 'a call is in doubt though the group listened';
  if (explainsBut(false)) return 'a call for a deleted key is not in doubt';
  const isSurplus = worlds.every((world) =>
    keys.some((name) => firsts.filter((c) => c.key === name).length > world[name].expiries.length),
  );
  return isSurplus ? 'a delivery has no expiry' : 'a delivery is missing, early or wrong';
}
