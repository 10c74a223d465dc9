import { runJest } from './jest.js';
import { main } from './process.js';
import { setUp } from './set-up.js';

main(() => runJest(process.argv.slice(2), setUp()));
