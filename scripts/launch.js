// Usage: node scripts/launch.js <program> [arguments]
import { main, run } from './process.js';
import { setUp } from './set-up.js';

main(() => run(process.execPath, process.argv.slice(2), setUp()));
