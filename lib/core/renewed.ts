/**
 * Gives a new map in place of an empty one. V8 links each table that a map has worn out to the
 * next, so a long-lived map keeps all that has passed through it alive until a full collection.
 */
export function renewed<Key, Value>(map: Map<Key, Value>): Map<Key, Value> {
  return map.size === 0 ? new Map() : map;
}
