// What the promises of durable groups allow for one story's keys.
//
// A step ran at some moment between two readings of the server's clock, so it may be open whether
// a deadline had passed by then, or whether a call with a lost reply took effect. The model keeps
// a "world" for every possibility that fits the replies. The handler's calls must fit one of them.
// A slow machine only widens the intervals, which makes more worlds and never a false alarm.

/**
 * @typedef {object} Step
 * @property {string} action Of `ExpiringKeys` in lower case, of another client in upper case, or
 *   `read`: the ledger was seen to agree with the key, whose existence is the result.
 * @property {string} key
 * @property {string} [target] Of a RENAME.
 * @property {string} [value]
 * @property {Span} [deadline]
 * @property {Span} ran
 * @property {boolean | 'unknown'} result
 *
 * @typedef {{ from: number, to: number }} Span Milliseconds on the server's clock, inclusive.
 *
 * @typedef {object} Rules
 * @property {boolean} isFaultless No instance died, and no link broke.
 * @property {boolean} isAlwaysHeard Every instance listened from the first step to the last call.
 * @property {number} horizon The run has waited for all deadlines before this time.
 */

const newKey = () => ({
  /** `undefined` while the key does not exist. */
  value: undefined,
  deadline: undefined,
  /** Whether the ledger is known to agree with the key. */
  isExact: true,
  /** Every value that it has had. */
  values: [],
  /** Deadlines that another client has replaced, and that the ledger may still hold. */
  stale: [],
  hasExpired: false,
  /** One delivery each. Only an exact one is certain to come, and with its value and deadline. */
  expiries: [],
  /** Whether an expiry that was not exact must lead to a call, merged with others or not. */
  isOwed: false,
  isExcused: false,
});

/** P3: a deadline that has passed is final. */
function expire(key, rules) {
  const { value, deadline, isExact } = key;
  key.expiries.push({ isExact, value, deadline, notBefore: deadline.from });
  if (!isExact && rules.isAlwaysHeard) key.isOwed = true;
  if (!isExact && !rules.isAlwaysHeard) doubt(key, deadline.from);
  Object.assign(key, { value: undefined, deadline: undefined, hasExpired: true });
}

/** P4's limit "in doubt, deliver": from that time on, a stale deadline may fire. */
function doubt(key, time) {
  for (const { from } of key.stale.splice(0)) {
    key.expiries.push({ isDoubt: true, notBefore: Math.max(from, time) });
  }
}

/** P4's limit: a key that is alive past its recorded deadline may be taken for an extension. */
function mistakeForExtension(key) {
  for (const expiry of key.expiries) {
    key.isOwed ||= expiry.isExact;
    expiry.isExact = false;
  }
}

/** The ledger agrees with the key again, so no stale deadline that is still ahead can fire. */
function agree(key, { ran }) {
  key.expiries = key.expiries.filter(({ isDoubt, notBefore }) => !isDoubt || notBefore <= ran.to);
  Object.assign(key, { isExact: true, stale: [] });
}

function write(key, value, deadline) {
  if (value !== undefined) key.values.push(value);
  Object.assign(key, { value, deadline });
}

function writeAsOwner(key, step, value, deadline) {
  if (!key.isExact && exists(key)) mistakeForExtension(key);
  write(key, value, deadline);
  agree(key, step);
  return true;
}

function writeAsOther(key, step, rules, value, deadline) {
  if (key.deadline) key.stale.push(key.deadline);
  if (!rules.isAlwaysHeard) mistakeForExtension(key);
  // An earlier `expired` of this name, if an instance reads it late, casts doubt too.
  if (value === undefined || key.hasExpired) doubt(key, step.ran.from);
  write(key, value, deadline);
  key.isExact = false;
  return true;
}

const exists = (key) => key.value !== undefined;

/** Each changes the keys and returns the reply. Where either reply is right, it takes the step's. */
const ACTIONS = {
  set: (key, step) => writeAsOwner(key, step, step.value, step.deadline),

  expire(key, step) {
    if (exists(key)) return writeAsOwner(key, step, key.value, step.deadline);
    if (key.isExact || !step.result) return false;
    // It has moved the record of a key whose end the ledger had not learnt of yet.
    key.expiries.push({ isDoubt: true, notBefore: step.deadline.from });
    return (key.isExcused = true);
  },

  cancel(key, step) {
    if (!key.deadline && (key.isExact || !step.result)) return false;
    key.isExcused ||= !exists(key);
    return writeAsOwner(key, step, undefined, undefined);
  },

  read(key, step) {
    agree(key, step);
    return exists(key);
  },

  SET: (key, step, rules) => writeAsOther(key, step, rules, step.value, step.deadline),
  DEL: (key, step, rules) => exists(key) && writeAsOther(key, step, rules),
  PERSIST: (key, step, rules) => !!key.deadline && writeAsOther(key, step, rules, key.value),
  PEXPIRE: (key, step, rules) =>
    exists(key) && writeAsOther(key, step, rules, key.value, step.deadline),

  HSET(key, step, rules) {
    if (typeof key.value === 'string') return false;
    return writeAsOther(key, step, rules, { ...key.value, [step.value]: '1' }, key.deadline);
  },

  RENAME(key, step, rules, world) {
    if (!exists(key)) return false;
    writeAsOther(world[step.target], step, rules, key.value, key.deadline);
    return writeAsOther(key, step, rules);
  },
};

const copy = (world) => JSON.parse(JSON.stringify(world));

/** The world with the key's deadline passed, or still ahead, or both if the clock cannot tell. */
function passTime(world, name, ran, rules) {
  const { deadline } = world[name];
  if (!deadline || ran.to < deadline.from) return [world];
  const later = copy(world);
  expire(later[name], rules);
  return ran.from <= deadline.to ? [world, later] : [later];
}

function takeStep(worlds, step, rules) {
  for (const name of step.target ? [step.key, step.target] : [step.key]) {
    worlds = worlds.flatMap((world) => passTime(world, name, step.ran, rules));
  }
  // On older servers a TTL that runs out while PEXPIRE runs makes it a deletion.
  const mayDelete = step.action === 'PEXPIRE' && step.ran.to >= step.deadline.from;
  return (mayDelete ? ['PEXPIRE', 'DEL'] : [step.action]).flatMap((action) =>
    worlds.flatMap((before) => {
      const after = copy(before);
      const reply = ACTIONS[action](after[step.key], step, rules, after);
      if (step.result === 'unknown') return [before, after];
      return reply === step.result ? [after] : [];
    }),
  );
}

const textOf = (value) =>
  JSON.stringify(typeof value === 'object' ? Object.entries(value).map(String).sort() : value);

/** P2: never early. P6: the right value. */
function fits(call, expiry, key) {
  if (call.startedAt < expiry.notBefore) return false;
  if (!expiry.isExact) return [undefined, ...key.values].map(textOf).includes(textOf(call.value));
  const { from, to } = expiry.deadline;
  const isOnDeadline = from <= call.expiredAt && call.expiredAt <= to;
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
    if (key.deadline?.from < rules.horizon) expire(key, rules);
    const own = deliveries.filter((delivery) => delivery.key === name);
    const isOwed = rules.isAlwaysHeard && key.isOwed && !key.isExcused;
    return (own.length > 0 || !isOwed) && canPair(own, key.expiries, key);
  });
}

/** P5: the calls under one `id` are attempts at one delivery, until one succeeds. */
function judgeAttempts(calls, rules) {
  const contents = calls.map(({ key, value, expiredAt }) => [key, textOf(value), expiredAt].join());
  if (new Set(contents).size > 1) return 'one id was given to different expiries';
  if (calls.some((call) => call.startedAt < call.expiredAt)) return 'a call came early';
  if (new Set(calls.map(({ attempt }) => attempt)).size < calls.length) {
    return 'an attempt was made twice';
  }
  if (!calls.some(({ outcome }) => outcome === 'done')) return 'a delivery never succeeded';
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
  let worlds = [Object.fromEntries(keys.map((name) => [name, newKey()]))];
  for (const step of steps) {
    worlds = takeStep(worlds, step, rules);
    if (worlds.length === 0) return `${step.action} gave the wrong answer`;
  }
  const ids = [...new Set(calls.map(({ id }) => id))];
  const attempts = ids.map((id) => calls.filter((call) => call.id === id));
  const problem = attempts.map((own) => judgeAttempts(own, rules)).find(Boolean);
  if (problem) return problem;

  const firsts = attempts.map((own) => own.reduce((a, b) => (b.startedAt < a.startedAt ? b : a)));
  if (worlds.some((world) => explains(world, firsts, rules))) return undefined;
  const isSurplus = worlds.every((world) =>
    keys.some((name) => firsts.filter((c) => c.key === name).length > world[name].expiries.length),
  );
  return isSurplus ? 'a delivery has no expiry' : 'a delivery is missing, early or wrong';
}
