import calculateSlot from 'cluster-key-slot';
import { type Bytes, toArgument } from '../core/bytes.js';

export const SLOT_COUNT = 16384;

export function slotOf(key: Bytes): number {
  return calculateSlot(toArgument(key));
}

const tags: string[] = [];
let nextCandidate = 0;

/** The hash tag that puts a key into the slot: the least number, in base 36, that does. */
export function tagOf(slot: number): string {
  while (tags[slot] === undefined) {
    const tag = (nextCandidate++).toString(36);
    tags[calculateSlot(tag)] ??= tag;
  }
  return tags[slot];
}
