import { setTimeout as pause } from 'node:timers/promises';
import { onCleanup, until } from '../support/index.js';
import { Instance } from '../support/instance.js';

/** What `writeSteadily` does to each key, in this order. An event is told by its key and type. */
const STEPS: [string, (key: string) => unknown[]][] = [
  ['set', (key) => ['SET', key, 1]],
  ['incrby', (key) => ['INCR', key]],
  ['append', (key) => ['APPEND', key, 1]],
  ['del', (key) => ['DEL', key]],
];
const TYPES = STEPS.map(([type]) => type);

export const PATIENT = { timeoutMs: 30_000, intervalMs: 50 };

/** An instance with a shared handler for the events of `writeSteadily`. */
export function startMember(where, options = {}) {
  const handler = { shared: { group: 'audit' }, types: TYPES, pattern: 'item:*' };
  return Instance.start({ ...where, ...handler, behaviour: { delayMs: 10 }, ...options });
}

/** The first is in charge by the time the others start. */
export async function startFleet(where, size, options = {}) {
  const first = await startMember(where, options);
  const others = Array.from({ length: size - 1 }, () => startMember(where, options));
  return [first, ...(await Promise.all(others))];
}

let serial = 0;

/** Takes one new key after another through the steps, faster than a handler ends. */
export function writeSteadily(client, prefixes = ['item:']) {
  const written = [];
  let isStopped = false;
  const writing = (async () => {
    while (!isStopped) {
      const key = prefixes[serial % prefixes.length] + serial++;
      for (const [type, command] of STEPS) {
        await client.call(...command(key));
        written.push(`${type} ${key}`);
      }
      await pause(5);
    }
  })();
  const stop = async () => {
    isStopped = true;
    await writing;
    return written;
  };
  onCleanup(stop);
  return { written, stop };
}

export const nameOf = ({ type, key }) => `${type} ${key}`;
export const doneBy = (instances) => instances.flatMap((instance) => instance.done());

export function handledSome(instance, count = 40) {
  const before = instance.done().length;
  return until(() => instance.done().length >= before + count, PATIENT);
}

export async function expectNoneMissed(instances, written) {
  const missing = () => {
    const done = new Set(doneBy(instances).map(nameOf));
    return written.filter((name) => !done.has(name));
  };
  const message = () => `${missing().length} missed, such as ${missing().slice(0, 5)}`;
  await until(() => missing().length === 0, { ...PATIENT, message });
}

/** Each event had one call, which began after that of the key's event before it had ended. */
export async function expectOnceAndInOrder(instances, written) {
  await expectNoneMissed(instances, written);
  const wanted = new Set(written);
  const calls = instances.flatMap((each) => each.calls()).filter((c) => wanted.has(nameOf(c)));
  const byName = new Map(calls.map((call) => [nameOf(call), call]));
  expect(calls.filter((call) => byName.get(nameOf(call)) !== call).map(nameOf)).toEqual([]);
  const overtaking = calls.filter(({ type, key, startedAt }) => {
    const previous = byName.get(nameOf({ type: TYPES[TYPES.indexOf(type) - 1], key }));
    return previous && previous.endedAt > startedAt;
  });
  expect(overtaking).toEqual([]);
}
