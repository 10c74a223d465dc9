import { runJest } from './jest.js';
import { main } from './process.js';
import { setUp } from './set-up.js';

const TESTS = ['test/model', 'test/durable/rolling-deploy'];

main(() => runJest([...TESTS, ...process.argv.slice(2)], { ...setUp(), SOAK: '1' }));
