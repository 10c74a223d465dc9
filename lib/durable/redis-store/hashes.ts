import { type Bytes, toBytes } from '../../core/bytes.js';
import { MAX_VALUE_BYTES } from '../../core/durable.js';
import { isReply } from '../../core/errors.js';
import type { ValueBuffer } from '../../core/events.js';
import type { Ledger } from './ledger.js';

/** The first page is small, since the size of the fields is not known yet. */
const FIRST_COUNT = 8;
const MAX_COUNT = 1000;

/**
 * Reads a hash that is too large for a script, in pages. The value is `undefined` above the limit
 * for values, and if the key is no hash any more.
 */
export async function readLargeHash(
  { buckets, keys }: Ledger,
  key: Bytes,
  timeoutMs?: number,
): Promise<{ value: ValueBuffer; bytes: number }> {
  // A scan can give a field twice.
  const fields = new Map<Bytes, [Buffer, Buffer]>();
  let [cursor, count, bytes] = ['0', FIRST_COUNT, 0];
  do {
    const args = [keys.user(key), cursor, 'count', count];
    const reply = await buckets
      .read(
        keys.bucketOf(key),
        (connection) => connection.sendForBuffers<[Buffer, Buffer[]]>('hscan', args),
        timeoutMs,
      )
      .catch((error: unknown) => {
        if (!isReply(error, 'WRONGTYPE')) throw error;
      });
    if (!reply) return { value: undefined, bytes };
    const [next, page] = reply;
    for (let at = 0; at < page.length; at += 2) {
      const name = toBytes(page[at]);
      if (!fields.has(name)) bytes += page[at].length + page[at + 1].length;
      fields.set(name, [page[at], page[at + 1]]);
    }
    if (bytes > MAX_VALUE_BYTES) return { value: undefined, bytes };
    [cursor, count] = [next.toString(), Math.min(4 * count, MAX_COUNT)];
  } while (cursor !== '0');
  return { value: [...fields.values()], bytes };
}
