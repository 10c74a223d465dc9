import fc from 'fast-check';
import { luaSources } from '../../scripts/lua.js';
import { encodeValue } from '../../lib/durable/redis-store/records.js';
import { RedisServer, serverVersion } from '../support/index.js';

const SHORT = Object.fromEntries(luaSources()).write;
const LONG = SHORT.replace('if groupCount == 1 and', 'if false and');
const LEDGER = [
  '{all}',
  '{all}/none',
  ...['records', 'due', 'leases', 'fired', 'aside'].map((p) => `{all}/${p}`),
];
const NAMES = ['a', 'b', 'c', 'd'];
const HOUR_MS = 3_600_000;
const LATER = Date.now() + HOUR_MS;

const call = fc.record({
  key: fc.constantFrom(...NAMES),
  action: fc.constantFrom('set', 'set', 'set', 'expire', 'cancel', 'setIfAbsent'),
  time: fc.constantFrom(LATER, LATER + 1, LATER + HOUR_MS, 1000),
  value: fc.constantFrom('', 'tea', 'x'.repeat(200), 'y'.repeat(300)),
  trace: fc.constantFrom('', 'a trace'),
});
const step = fc.record({
  calls: fc.uniqueArray(call, { minLength: 1, selector: ({ key }) => key }),
  allowance: fc.constantFrom('9000000000000000', '1000', '+100000', '+300', '+0'),
  modes: fc.constantFrom('avw', 'avw', 'av', 'aw', 'a', 'vw', ''),
  /** What another client does before. */
  meddling: fc.tuple(fc.constantFrom('EXISTS', 'DEL', 'PERSIST'), fc.constantFrom(...NAMES)),
});

/** Runs the steps on an empty database, and gives the replies and all that is stored. */
async function run(client, digest, steps) {
  const commands = client.pipeline().flushdb();
  steps.forEach(({ calls, allowance, modes, meddling }, at) => {
    const keys = [...LEDGER, ...calls.map(({ key }) => key)];
    const args = calls.flatMap(({ action, time, value, trace }) => [
      action,
      time,
      ...(action.startsWith('set') ? encodeValue(value) : ['', '']),
      trace,
    ]);
    const nonce = String(at).padStart(18, '0');
    commands.call(...meddling);
    commands.evalsha(digest, keys.length, ...keys, nonce, '', 1, allowance, 0, modes, ...args);
  });
  const [values, , records, due, , fired, aside] = LEDGER;
  commands.hgetallBuffer(values).hgetallBuffer(records).zcard(fired).mget(NAMES);
  for (const set of [due, aside]) commands.zrange(set, 0, -1, 'WITHSCORES');
  for (const name of NAMES) commands.pexpiretime(name);
  const replies = await commands.exec();
  expect(replies.filter(([error]) => error)).toEqual([]);
  return replies;
}

// Earlier servers always take the long way.
(serverVersion.atLeast('7.0') ? it : it.skip)(
  'answers and stores as the long way does',
  async () => {
    const client = (await RedisServer.start()).client();
    const [short, long] = await Promise.all([SHORT, LONG].map((lua) => client.script('LOAD', lua)));
    expect(short).not.toBe(long);

    const property = fc.asyncProperty(fc.array(step, { maxLength: 10 }), async (steps) => {
      expect(await run(client, short, steps)).toEqual(await run(client, long, steps));
    });

    await fc.assert(property, { seed: 1, numRuns: 300 });
  },
);
