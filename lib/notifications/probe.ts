import { randomUUID } from 'node:crypto';
import { type Bytes, toArgument } from '../core/bytes.js';
import { ignoreRefusal } from '../core/errors.js';
import type { Argument } from '../redis/command.js';
import type { Primary } from '../redis/primary.js';
import { eventChannel, keyChannel } from './channels.js';
import { common, union, without } from './flags.js';
import { parseMessage } from './parse.js';

type Step = [command: string, ...args: Argument[]];

const SET: Step = ['set', 1, 'px', 1000];
const shortLived = (step: Step): Step[] => [step, ['pexpire', 1000]];

/** Per class, an event and the commands that cause it on a new key. */
const TRIALS: Record<string, [event: string, steps: Step[]] | undefined> = {
  x: ['expired', [['set', 1, 'px', 1]]],
  g: ['expire', [SET]],
  $: ['set', [SET]],
  n: ['new', [SET]],
  o: ['overwritten', [SET, SET]],
  c: ['type_changed', [...shortLived(['hset', 'f', 1]), SET]],
  h: ['hset', shortLived(['hset', 'f', 1])],
  l: ['rpush', shortLived(['rpush', 1])],
  s: ['sadd', shortLived(['sadd', 1])],
  z: ['zadd', shortLived(['zadd', 1, 1])],
  t: ['xadd', shortLived(['xadd', '*', 'f', 1])],
  m: ['keymiss', [['pttl']]],
};

/** Behind a proxy, an event can arrive after the reply to a later command. */
const GRACE_MS = 250;

export interface ProbeResult {
  /** The flags whose effect was heard, `K` and `E` among them. */
  heard: string;
  /** The classes that would have been heard if they were on. */
  tested: string;
}

export interface ProbeRequest {
  db: number;
  /** How the keys begin. It must put them on this primary. */
  keyStart: Bytes;
  classes: string;
  /** The classes whose silence is worth a wait. */
  expected: string;
}

/** Finds out which flags are on by writing short-lived keys and listening for their events. */
export async function probe(primary: Primary, request: ProbeRequest): Promise<ProbeResult> {
  const commands = await primary.connectionTo(request.db);
  const listener = await primary.openBeside(commands);
  const keyStart = request.keyStart + randomUUID();
  let heard = '';
  listener.onMessage((channel, payload) => {
    const message = parseMessage(channel, payload);
    const letter = message?.key.startsWith(keyStart) ? message.key.slice(-1) : '';
    if (message && TRIALS[letter]?.[0] === message.type) heard = union(heard, letter, message.kind);
  });

  /** Returns the kinds through which the trial's event could arrive. */
  async function run(letter: string, event: string, steps: Step[]): Promise<string> {
    const key = keyStart + letter;
    const channels = { K: keyChannel(request.db, key), E: eventChannel(request.db, event) };
    let kinds = '';
    for (const [kind, channel] of Object.entries(channels)) {
      if (await listener.send('subscribe', [toArgument(channel)]).catch(ignoreRefusal))
        kinds += kind;
    }
    if (!kinds) return '';
    const send = ([command, ...args]: Step) => commands.send(command, [toArgument(key), ...args]);
    // Nothing is written that could not be given a deadline.
    if (steps.some(([command]) => command === 'pexpire')) await send(['pexpire', 1000]);
    await Promise.all(steps.map(send));
    if (letter !== 'x') await send(['del']).catch(ignoreRefusal);
    // The key has a millisecond to live, and the first read after that makes it expire.
    else for (let ttl; ttl !== -2;) ttl = await send(['pttl']);
    return kinds;
  }

  try {
    const audible = new Map<string, string>();
    for (const letter of request.classes) {
      const trial = TRIALS[letter];
      if (trial) audible.set(letter, (await run(letter, ...trial).catch(ignoreRefusal)) ?? '');
    }
    await listener.ping();
    const isAudible = (letter: string) => {
      const kinds = audible.get(letter) ?? '';
      return (heard ? common(kinds, heard) : kinds) !== '';
    };
    if (Array.from(without(request.expected, heard)).some(isAudible)) {
      await listener.life.pause(GRACE_MS);
      await listener.ping();
    }
    return { heard, tested: [...audible.keys()].filter(isAudible).join('') };
  } finally {
    listener.close();
  }
}
