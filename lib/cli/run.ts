import { asKeyspaceError } from '../core/errors.js';
import { Lifetime } from '../core/lifetime.js';
import { parseCommandLine } from './arguments.js';
import { COMMANDS } from './commands.js';
import { connect, type Environment } from './connect.js';
import { HELP, PROGRAM } from './help.js';
import { print, printProgress, type Streams } from './terminal.js';

/** Runs one command. Gives the exit code: 0, 2 for wrong input, or 1 for any other failure. */
export async function run(args: string[], shell: Streams & { env: Environment }): Promise<number> {
  const life = new Lifetime();
  try {
    const line = parseCommandLine(args, COMMANDS);
    if (!line) {
      print(shell, 'stdout', HELP.split('\n'));
      return 0;
    }
    const { command, operands, options } = line;
    const warn = (warning: string) => print(shell, 'stderr', [inShellTerms(warning)]);
    const ledger = await connect(options, shell.env, life, warn);
    const progress = (count: number) => printProgress(shell, count);
    const result = await command.run({ ...ledger, options, progress }, ...operands);
    const lines = options.json ? JSON.stringify(result.json, null, 2).split('\n') : result.lines;
    print(shell, 'stdout', lines);
    if (result.failure) throw result.failure;
    return 0;
  } catch (thrown) {
    const { code, message } = asKeyspaceError(thrown);
    print(shell, 'stderr', [`${PROGRAM}: ${inShellTerms(message)}`]);
    return code === 'INVALID_INPUT' || code === 'NO_GROUP' ? 2 : 1;
  } finally {
    life.end();
  }
}

/** The engine's errors name the module's services and options, which a shell does not have. */
function inShellTerms(message: string): string {
  return message
    .replace(/^(DurableGroups|KeyspaceNotificationsModule): /, '')
    .replace(/^ExpiringKeys\.\w+\((".*")\)(?= failed|: outcome)/, 'The change of $1')
    .replace('21 letters and digits', '$& (a key goes after --key)')
    .replace('`prefix` and `keyPrefix`', '--prefix and --key-prefix')
    .replace(', or pass waitForReplicas: false', '')
    .replace(/`connection`( or `credentials`)?/g, 'the URL');
}
