import { type Bytes, toArgument, toBytes } from '../core/bytes.js';
import type { PatternIndex } from '../core/pattern-index.js';
import type { Pattern } from '../core/pattern.js';
import type { Primary } from '../redis/primary.js';
import type { Pace } from '../redis/scanner.js';
import type { Adoption } from './adoption.js';
import type { Ledger } from './ledger.js';
import { readStorageFacts } from './storage-facts.js';

const PAGE_SIZE = 1000;
const PATIENCE_MS = 60_000;
/** A scan waits for each page to be adopted, but one slot in migration must not stop it. */
const PAGE_WAIT_MS = 250;

export interface Watched {
  adoptions: readonly Adoption[];
  patterns: readonly Pattern[];
  index: PatternIndex<Adoption>;
}

/** Finds what other clients did to one primary's keys while nobody listened. */
export async function catchUp(ledger: Ledger, primary: Primary, pace: Pace, watched: Watched) {
  const { adoptions, patterns, index } = watched;
  // Where keys can be evicted, a missing one proves nothing and is delivered anyway.
  if (!(await readStorageFacts(pace.connection)).mayEvict) {
    for (const adoption of adoptions) {
      for (const bucket of await ledger.schedule.buckets(adoption.group, PATIENCE_MS)) {
        if (ledger.topology.owner(bucket) !== primary) continue;
        await findDeleted(ledger, primary, pace, adoption, bucket);
      }
    }
  }
  await primary.scanner.scan(pace, ledger.layout.namespace, patterns, async (keys) => {
    for (const key of keys) for (const { target } of index.find(key)) target.recheck(key);
    await pace.life.within(PAGE_WAIT_MS, Promise.all(adoptions.map((each) => each.flushed())));
  });
}

async function findDeleted(
  { layout, topology }: Ledger,
  primary: Primary,
  pace: Pace,
  adoption: Adoption,
  bucket: number,
): Promise<void> {
  const due = toArgument(layout.groupKeys(bucket, adoption.group)[0]);
  let cursor = '0';
  await primary.scanner.repeat(pace, async () => {
    const [next, page] = await topology.run(bucket, 0, (connection) =>
      connection.sendForBuffers<[Buffer, Buffer[]]>('zscan', [due, cursor, 'count', PAGE_SIZE]),
    );
    const now = primary.clock.now();
    const keys: Bytes[] = [];
    for (let at = 0; at < page.length; at += 2) {
      const key = layout.namespace.toApp(toBytes(page[at]));
      if (key !== undefined && Number(page[at + 1]) > now) keys.push(key);
    }
    if (keys.length > 0) {
      const names = keys.map((key) => toArgument(layout.namespace.toServer(key)));
      const found = await topology
        .run(bucket, 0, (connection) => connection.send('exists', names))
        .catch(() => 0);
      if (found !== keys.length) for (const key of keys) adoption.recheck(key);
      await pace.life.within(PAGE_WAIT_MS, adoption.flushed());
    }
    cursor = next.toString();
    return cursor !== '0';
  });
}
