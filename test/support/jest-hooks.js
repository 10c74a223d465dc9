// What a test starts ends with that test; what `beforeAll` starts ends with the file.
import { afterAll, afterEach, beforeEach } from '@jest/globals';
import { cleanup, cleanupMark } from './cleanup.js';

let mark = 0;

beforeEach(() => {
  mark = cleanupMark();
});
afterEach(() => cleanup(mark));
afterAll(() => cleanup());
