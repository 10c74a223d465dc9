import { Contender } from '../contender.js';
import { medians, print, withRatio } from '../figures.js';
import { writeMany } from '../server.js';
import { scaled } from '../settings.js';

/** Well within Redis's output limit for a subscriber. */
const BURST = 50_000;
const WRITES = BURST * scaled(10);

/** `SET` events, from the first after boot. With `eventsPerWrite` 0 the contender is to hear nothing. */
const cpuTrial =
  (name, options, writes, eventsPerWrite = 1) =>
  async (server) => {
    const contender = await Contender.start(name, server, options);
    const before = await contender.ask('cpuMs');
    for (let written = BURST; written <= WRITES; written += BURST) {
      await writeMany(server, { ...writes, count: BURST });
      await contender.received(written * eventsPerWrite, { intervalMs: 10 });
    }
    return { 'app µs': (1000 * ((await contender.ask('cpuMs')) - before)) / WRITES };
  };

export async function cpu() {
  const handlers = (count, more) => ({ mode: 'set', handlers: count, ...more });
  const matching = (prefixes) => ({ start: 'h', prefixes });
  const perEvent = await medians({
    bare: cpuTrial('ioredis', { event: 'set' }, matching(100)),
    '100 handlers': cpuTrial('module', handlers(100), matching(100)),
    '100 async handlers': cpuTrial('module', handlers(100, { isAsync: true }), matching(100)),
    '1 handler': cpuTrial('module', handlers(1), matching(1)),
    '1,000 handlers': cpuTrial('module', handlers(1000), matching(1000)),
  });
  print('App CPU per event, each key matching one handler', withRatio(perEvent, 'app µs', 'bare'));

  const unrelated = { start: 'session', options: ['EX', 3600] };
  const perWrite = await medians({
    bare: cpuTrial('ioredis', {}, unrelated, 2),
    '100 handlers': cpuTrial('module', handlers(100), unrelated, 0),
  });
  print('App CPU per SET EX that no handler matches', withRatio(perWrite, 'app µs', 'bare'));
}
