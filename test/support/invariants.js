// What must hold between the keys of a ledger, whatever has befallen it.
import slotOf from 'cluster-key-slot';
import { bytes } from './keys.js';
import { readLedger } from './ledger.js';
import { until } from './until.js';

/**
 * Says in words what is wrong. Ask again while instances work: the reading is not atomic.
 * @param {{ own?: string, checksCopies?: boolean }} [options]
 * @returns {Promise<string[]>}
 */
export async function breachesOf(servers, { own, checksCopies = true } = {}) {
  const buckets = await readLedger(servers, own);
  const inBucket = (bucket) => [
    ...bucket.shares.flatMap((share) =>
      [...placeBreaches(share), ...asideBreaches(share), ...sizeBreaches(share)].map(
        (breach) => `${bucket.base}/${share.group}: ${breach}`,
      ),
    ),
    ...(checksCopies ? copyBreaches(bucket) : []).map((breach) => `${bucket.base}: ${breach}`),
  ];
  return [...buckets.flatMap(inBucket), ...(servers.seeds ? indexBreaches(buckets) : [])];
}

/** Waits until the invariants hold. */
export function sound(servers, own) {
  return noneOf(() => breachesOf(servers, { own }));
}

/** Waits until the invariants hold, and no entry or value is left. */
export function soundAndEmpty(servers, own) {
  return noneOf(async () => {
    const shares = (await readLedger(servers, own)).flatMap((bucket) => bucket.shares);
    const left = shares.flatMap(({ group, entries }) =>
      entries.map(({ key }) => `${group} has an entry for ${key}`),
    );
    return [...(await breachesOf(servers, { own })), ...left];
  });
}

async function noneOf(find) {
  let found = [];
  await until(async () => (found = await find()).length === 0, {
    timeoutMs: 20_000,
    intervalMs: 50,
    message: () => `an end to this:\n${found.slice(0, 10).join('\n')}`,
  });
}

/** Each record is in exactly one place, and each member of a place has a record. */
function placeBreaches({ entries, due, leases, aside, fired, isReminders }) {
  const isDead = (score) => score < 0 && score > -3e13;
  const places = Object.entries({
    due,
    leases,
    'the dead letters': new Map([...aside].filter(([, score]) => isDead(score))),
    // Those of other groups are tombstones.
    'the fired reminders': isReminders ? fired : new Map(),
  });
  const members = new Set(entries.map(({ member }) => member));
  const misplaced = [...members].flatMap((member) => {
    const found = places.filter(([, set]) => set.has(member)).map(([name]) => name);
    return found.length === 1 ? [] : [`${member} is in ${found.join(' and ') || 'no set'}`];
  });
  const orphaned = places.flatMap(([name, set]) =>
    [...set.keys()]
      .filter((member) => !members.has(member))
      .map((member) => `${member} is in ${name}, and has no record`),
  );
  return [...misplaced, ...orphaned];
}

function asideBreaches({ entries, aside }) {
  const keyedById = entries.filter(({ isKeyedById }) => isKeyedById);
  const known = new Set(keyedById.flatMap(({ id, member }) => [id, member]));
  return [
    ...keyedById.filter(({ id }) => !aside.has(id)).map(({ id }) => `aside lacks the id ${id}`),
    ...[...aside.keys()]
      .filter((member) => !known.has(member))
      .map((member) => `${member} is in aside, and has no record`),
  ];
}

function sizeBreaches({ entries, size }) {
  const sum = entries.reduce((total, { weight }) => total + weight, 0);
  return size === sum ? [] : [`the size is ${size}, and the entries weigh ${sum}`];
}

function copyBreaches({ values, shares }) {
  const references = shares.flatMap(({ entries }) => entries.flatMap(({ copy }) => copy ?? []));
  const stored = [...values.keys()].map((field) => field.replace(/^#/, ''));
  return [...new Set([...references, ...stored])].flatMap((copy) => {
    const count = Number(values.get(`#${copy}`) ?? 0);
    const actual = references.filter((each) => each === copy).length;
    if (actual === 0) return [`the copy ${copy} has no reference`];
    if (!values.has(copy)) return [`the copy ${copy} is missing`];
    return count === actual ? [] : [`the copy ${copy} counts ${count} of ${actual} references`];
  });
}

function indexBreaches(buckets) {
  const shares = buckets.flatMap(({ base, shares }) => shares.map((share) => ({ base, ...share })));
  const indexed = new Set(
    shares.flatMap(({ group, index }) => [...index.keys()].map((slot) => `${group} ${slot}`)),
  );
  return shares
    .filter(({ entries }) => entries.length > 0)
    .filter(({ base, group }) => !indexed.has(`${group} ${slotOf(bytes(base))}`))
    .map(({ base, group }) => `${base}/${group}: it has work, and is not in the index`);
}
