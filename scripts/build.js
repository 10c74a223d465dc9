import { buildDist } from './dist.js';
import { main } from './process.js';

main(() => buildDist({ checkTypes: true }));
