/**
 * Prints a line for each run, and gives the exit code for all.
 * @param {{ name: string, passed: boolean }[]} results
 */
export function summarize(results) {
  console.error();
  for (const { name, passed } of results) console.error(`${passed ? 'PASS' : 'FAIL'} ${name}`);
  return results.every(({ passed }) => passed) ? 0 : 1;
}
