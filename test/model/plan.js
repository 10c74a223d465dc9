// Everything that a run will do, drawn from its seed. Only the timing differs between two runs.

/** No run takes this long. */
export const RUN_MS = 600_000;
/** The `beforeMs` of reminders. */
export const BEFORE_MS = 3 * RUN_MS;
/** TTLs that outlast any run: one whose reminder is due at once, and one whose reminder is not. */
const [NEAR_MS, FAR_MS] = [2 * RUN_MS, 6 * RUN_MS];

const OWN_ACTIONS = ['set', 'set', 'setIfAbsent', 'expire', 'extend', 'cancel'];
const CONDITIONAL_ACTIONS = ['expire', 'extend', 'cancel'];
const PLAIN_ACTIONS = ['SET', 'SET', 'DEL', 'PERSIST', 'PEXPIRE', 'PEXPIRE', 'RENAME', 'HSET'];
const OPENINGS = [['set'], ['set'], ['SET'], ['HSET', 'PEXPIRE']];

/** Hash tags, which keep a story's two keys in one slot. Resharding spares the first four. */
const TAGS = Array.from({ length: 12 }, (_, index) => `t${index}`);
export const MOVING_TAGS = TAGS.slice(4);

const LINK_FAULTS = ['cut', 'outage', 'loseReply'];
const PROCESS_FAULTS = ['kill', 'kill', 'freeze', 'stop', 'start', 'blackout'];

/** The events that may befall a run of each kind. */
export const KINDS = {
  calm: ['pauseGroup'],
  deploys: ['start', 'stop', 'downtime', 'pauseGroup'],
  faults: [...PROCESS_FAULTS, ...LINK_FAULTS, 'crashServer'],
  pressure: ['evict', 'evict', 'evict', 'fill', 'fill', 'kill', 'start', 'blackout', 'crashServer'],
  cluster: [...PROCESS_FAULTS, 'killLinks', 'failover', 'killPrimary', 'reshard', 'reshard'],
  lagging: ['stallReplica', 'stallReplica', 'loseUnreplicated'],
  amnesia: ['loseTail', 'loseTail', 'loseTail', 'kill', 'start'],
  damage: ['deleteLedgerKeys', 'deleteLedgerKeys', 'deleteLedgerKeys', 'pauseGroup'],
  migrating: ['holdSlots'],
  rolling: ['roll', 'pauseGroup', 'pauseGroup'],
  outages: ['downtime', 'downtime', 'pauseGroup'],
};

/** Nothing keeps Redis from losing the writes of other clients, so these kinds have none. */
const LOSSY = ['lagging', 'amnesia', 'damage'];

/** In these kinds other clients always write, and mostly at a key's deadline. */
const CONTESTED = ['rolling', 'outages'];

/** Mulberry32. */
function randomFrom(seed) {
  let state = seed;
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let bits = Math.imul(state ^ (state >>> 15), state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
  const between = (least, most) => least + Math.floor(next() * (most - least + 1));
  return { between, pick: (items) => items[between(0, items.length - 1)] };
}

/**
 * @param {keyof typeof KINDS} kind
 * @param {number} seed Even: other clients write too. Odd: a second group has `watch: false`.
 *   `amnesia` and `damage` run on Cluster if it is even.
 * @param {string[]} [events] By default, a dozen drawn from the kind's.
 */
export function planRun(kind, seed, events) {
  const { between, pick } = randomFrom(seed);
  // Some calls must outlast a crash of Redis, or the renewal of their lease.
  const delays = { amnesia: [5, 40, 200], migrating: [200] }[kind] ?? [0, 5, 40];
  const behaviour = () => ({ delayMs: pick(delays), failAttempts: pick([0, 0, 1, 2]) });
  const drawn = Array.from({ length: 12 }, () => pick(KINDS[kind]));
  const isEven = seed % 2 === 0;
  const hasOtherClient = CONTESTED.includes(kind) || (isEven && !LOSSY.includes(kind));
  const hasReplicas = kind === 'cluster' || kind === 'lagging';
  return {
    kind,
    seed,
    isAlwaysHeard: kind === 'calm' || kind === 'rolling',
    isFaultless: ['calm', 'deploys', ...CONTESTED].includes(kind),
    isCluster: hasReplicas || kind === 'migrating' || (isEven && LOSSY.includes(kind)),
    hasReplicas,
    losesWrites: kind === 'lagging' || kind === 'amnesia',
    losesKeys: kind === 'damage',
    groups: [
      { group: 'watching', watch: true },
      { group: 'remind', watch: true, beforeMs: BEFORE_MS },
      ...(hasOtherClient ? [] : [{ group: 'blind', watch: false }]),
    ],
    instances: [behaviour(), { ...behaviour(), failAttempts: 1 }],
    events: (events ?? drawn).map((type) => ({
      type,
      afterMs: between(50, 300),
      lastsMs: between(50, 800),
      choice: between(0, 999),
      behaviour: behaviour(),
    })),
    /** More are told for as long as the events go on. */
    leastStories: 200,
    story: (index) => planStory(kind, seed, index, hasOtherClient),
  };
}

/** A few steps, one after another, on two keys that no other story touches. */
function planStory(kind, seed, index, hasOtherClient) {
  const { between, pick } = randomFrom(Math.imul(seed, 1_000_003) + Math.imul(index, 7919));
  const tag = pick(TAGS);
  const keys = ['a', 'b'].map((name) => `order:{${tag}}${index}${name}`);
  const isShared = CONTESTED.includes(kind) || (hasOtherClient && between(0, 3) > 0);
  const choices = isShared ? [...OWN_ACTIONS, ...PLAIN_ACTIONS] : OWN_ACTIONS;
  const isContest = isShared && between(0, 9) < (CONTESTED.includes(kind) ? 9 : 2);
  const outline = isContest
    ? planContest(kind, { between, pick })
    : [
        ...(isShared ? pick(OPENINGS) : ['set']),
        ...Array.from({ length: between(0, 5) }, () => pick(choices)),
      ].map((action) => ({ action }));
  let [key, other] = keys;
  const steps = outline.map(({ action, ...fixed }, at) => {
    const isOwn = OWN_ACTIONS.includes(action);
    const shortest = isOwn ? pick([0, -50, 1]) : pick([1, 1000]);
    const short = [shortest, between(2, 30), between(30, 150), between(150, 400)];
    const step = {
      action,
      key,
      ...(action === 'RENAME' && { target: other }),
      // The ledger keeps a long value apart from its record.
      value: `v${index}.${at}`.padEnd(pick([0, 0, 200])),
      ttlMs: pick([...short, ...short, NEAR_MS, NEAR_MS, BEFORE_MS + between(1, 150), FAR_MS]),
      byMs: pick([between(1, 100), between(1, 100), NEAR_MS]),
      isAbsolute: between(0, 2) === 0,
      writer: between(0, 999),
      pause: pick(['none', 'brief', 'untilDeadline', isOwn ? 'brief' : 'untilRead']),
      jitterMs: between(-3, 3),
      ...fixed,
    };
    if (action === 'RENAME' && between(0, 2) > 0) [key, other] = [other, key];
    return step;
  });
  addConditions(steps, pick);
  // Redis itself may postpone a deadline. MIGRATE passes a TTL on as a duration, and so does the
  // replication of Redis 6.2 for other clients' commands.
  const movesSlots = kind === 'cluster' || kind === 'migrating';
  const maySlip = (movesSlots && MOVING_TAGS.includes(tag)) || (kind === 'cluster' && isShared);
  return { keys, maySlip, isContest, steps };
}

/** Half of the calls that can have an `ifValue` get one: mostly the value that was written last. */
function addConditions(steps, pick) {
  const written = [];
  for (const step of steps) {
    if (/^(set|setIfAbsent|SET|HSET)$/.test(step.action)) written.push(step.value);
    if (!CONDITIONAL_ACTIONS.includes(step.action) || pick([true, false])) continue;
    step.ifValue = pick([written.at(-1), written.at(-1), pick(written), step.value]);
  }
}

/** Another client meets a confirmed deadline, and nobody waits for the group to notice. */
function planContest(kind, { between, pick }) {
  const opening = { action: 'set', isAbsolute: true, ttlMs: between(20, 80) };
  const atOnce = (...actions) => ({ action: pick(actions), pause: 'none' });
  const justAfter = { ...opening, pause: 'untilDeadline', jitterMs: between(0, 4) };
  const justBefore = { ...opening, pause: 'untilDeadline', jitterMs: between(-8, 0) };
  const longBefore = { ...opening, pause: 'none', ttlMs: between(50, 1000) };
  return pick([
    [justAfter, atOnce('SET', 'HSET'), atOnce('set', 'expire')],
    [justBefore, atOnce('DEL', 'DEL', 'PEXPIRE', 'SET')],
    [justBefore, atOnce('DEL'), atOnce('SET', 'HSET', 'set'), atOnce('set', 'expire', 'cancel')],
    // It takes many for some deadlines to fall into the few milliseconds in which a boot is blind.
    ...Array(kind === 'outages' ? 12 : 1).fill([longBefore, atOnce('DEL')]),
  ]);
}
