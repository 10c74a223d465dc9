import { onCleanup } from './cleanup.js';

/** Holds up whoever awaits `opened` until `open()`, or the end of the test. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  onCleanup(() => open());
  return { opened, open: () => void open() };
}
