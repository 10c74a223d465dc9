import { COMMANDS } from '../../lib/cli/commands.js';
import { shell } from './shell.js';

test('the help names every command with its arguments, and fits a terminal', async () => {
  const { code, stdout } = await shell(['--help']);
  expect(code).toBe(0);
  for (const [name, { operands, options = [] }] of Object.entries(COMMANDS)) {
    expect(stdout).toContain(`\n  ${[name, ...operands].join(' ')}  `);
    for (const option of options) expect(stdout).toContain(`\n  --${option} `);
  }
  expect(Math.max(...stdout.split('\n').map(({ length }) => length))).toBeLessThanOrEqual(80);
});

test.each([
  [[], /No command is given. Name one of status, /],
  [['constructor'], /no command "constructor"/],
  [['entries'], /entries takes GROUP; received 0/],
  [['status', 'orders'], /status takes no arguments; received 1/],
  [['retry', 'orders', '--state', 'dead'], /retry does not take --state/],
  [['status', '--password=secret'], /Unknown option '--password'. See --help/],
  [['status', '--url'], /'--url <value>' argument missing/],
  [['status'], /No server is named. Pass --url/],
  [['status', '--url', 'http://:secret@127.0.0.1:1'], /URL is malformed/],
  [['status', '--url', 'redis://:secret%@127.0.0.1:1'], /percent-encoded/],
  [['status', '--url:redis://:secret@127.0.0.1:1'], /Unknown option '--url'/],
  [['redis://:secret@127.0.0.1:1', 'status'], /belongs after --url/],
  [['status', '--sentinel', 'redis://:secret@127.0.0.1:1'], /belongs after --url/],
])('%j is refused with the fix, and no password', async (args, cause) => {
  const { code, stdout, stderr } = await shell(args);
  expect({ code, stdout, stderr }).toEqual({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(cause),
  });
  expect(stderr).not.toContain('secret');
});
