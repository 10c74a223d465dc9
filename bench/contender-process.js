// One contender in a process of its own, so that its CPU time and heap are its alone.
import { CONCURRENCY, deadlineOf } from './orders.js';
import { Tally } from './tally.js';

const tally = new Tally();
let contender;

async function inParallel(count, call) {
  const startedAt = performance.now();
  let next = 0;
  const caller = async () => {
    while (next < count) await call(next++);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, caller));
  return performance.now() - startedAt;
}

const commands = {
  async start(name, options) {
    contender = await (await import(`./contenders/${name}.js`)).start(options, tally);
  },
  reset: (options) => tally.reset(options),
  count: () => tally.count,
  tally: () => ({ ms: tally.lastAt - tally.firstAt, lateness: tally.lateness }),
  status: () => contender.status(),
  schedule: (plan) =>
    inParallel(plan.count, (id) =>
      contender.schedule((plan.firstId ?? 0) + id, deadlineOf(plan, id)),
    ),
  refresh: (id, ttlMs) => contender.refresh(id, ttlMs),
  cpuMs() {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  },
  heap() {
    globalThis.gc();
    return process.memoryUsage().heapUsed;
  },
};

process.on('message', ({ id, command, args }) => {
  Promise.resolve(commands[command](...args)).then(
    (result) => process.send({ id, result }),
    (error) => process.send({ id, error: error.stack }),
  );
});
process.on('disconnect', () => process.exit());
