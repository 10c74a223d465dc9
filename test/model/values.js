export function textOf(value) {
  return JSON.stringify(
    typeof value === 'object' ? Object.entries(value).map(String).sort() : value,
  );
}

/** Whether the key has had the value. None at all fits too: the key may never have been read. */
export function isValueOf(key, value) {
  return [undefined, ...key.values].map(textOf).includes(textOf(value));
}
