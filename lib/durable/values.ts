import { isUtf8 } from 'node:buffer';
import type { ExpiredValue, ValueBuffer } from '../core/events.js';

/** The value as text. What is not valid UTF-8 is left out, since decoding would alter it. */
export function textOfValue(value: ValueBuffer): ExpiredValue {
  if (value === undefined) return undefined;
  if (!Array.isArray(value)) return isUtf8(value) ? value.toString() : undefined;
  const fields = value.filter(([field, content]) => isUtf8(field) && isUtf8(content));
  return Object.fromEntries(fields.map((pair) => pair.map(String) as [string, string]));
}

export function sizeOfValue(value: ValueBuffer): number {
  if (!Array.isArray(value)) return value?.length ?? 0;
  return value.reduce((sum, [field, content]) => sum + field.length + content.length, 0);
}
