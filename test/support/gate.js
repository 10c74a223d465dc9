import { onCleanup } from './cleanup.js';

/** Holds up whoever awaits `opened`, or a handler with that `body`, until `open()` or the test's end. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  onCleanup(() => open());
  return { opened, body: () => opened, open: () => void open() };
}
