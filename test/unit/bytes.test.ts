import { toBuffer, toBytes } from '../../lib/core/bytes.js';

it.each([0, 1, 64, 65, 300])("a key's Buffer of %i bytes is exact, and pins no more", (length) => {
  const source = Buffer.from(Array.from({ length }, (_, at) => (at * 37) % 256));
  const buffer = toBuffer(toBytes(source));
  expect([buffer, buffer.buffer.byteLength]).toEqual([source, length]);
});
