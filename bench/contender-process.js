// One contender in a process of its own, so that its CPU time is its alone.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONCURRENCY, deadlineOf } from './orders.js';
import { Tally } from './tally.js';

const BULK = 1000;

const tally = new Tally();
let contender;

/** Makes the call for each of the plan's orders, and gives the milliseconds that all took. */
async function forEachOrder(plan, call) {
  const { count, firstId = 0 } = plan;
  const startedAt = performance.now();
  let next = 0;
  const caller = async () => {
    while (next < count) {
      const index = next++;
      const id = firstId + index;
      if (!(await call(id, deadlineOf(plan, index)))) throw new Error(`Order ${id} was not found`);
    }
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, caller));
  return performance.now() - startedAt;
}

function waitFor(time) {
  if (Date.now() > time) throw new Error('The contender was loaded too late to boot in time');
  return sleep(time - Date.now());
}

const commands = {
  async start(name, options) {
    const { start } = await import(`./contenders/${name}.js`);
    if (options.bootAt) await waitFor(options.bootAt);
    tally.start();
    contender = await start(options, tally);
  },
  reset: (options) => tally.reset(options),
  count: () => tally.count,
  tally: () => tally.summary(),
  schedule: (plan) => forEachOrder(plan, (id, at) => contender.schedule(id, at).then(() => true)),
  move: (plan) => forEachOrder(plan, contender.move),
  cancel: (plan) => forEachOrder(plan, contender.cancel),
  async bulk(plan) {
    const startedAt = performance.now();
    for (let first = 0; first < plan.count; first += BULK) {
      const indexes = Array.from(
        { length: Math.min(BULK, plan.count - first) },
        (_, n) => first + n,
      );
      await contender.bulk(indexes.map((n) => [(plan.firstId ?? 0) + n, deadlineOf(plan, n)]));
    }
    return performance.now() - startedAt;
  },
  cpuMs() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  },
  exit: () => process.exit(),
};

/** Any other command is a method of the contender. */
const run = async (command, args) => (commands[command] ?? contender[command])(...args);

process.on('message', ({ serial, command, args }) => {
  run(command, args).then(
    (result) => process.send({ serial, result }),
    (error) => process.send({ serial, error: { message: error.stack } }),
  );
});
