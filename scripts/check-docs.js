import { exampleProblems } from './docs/examples.js';
import { linkProblems } from './docs/links.js';
import { pageNames, readPage } from './docs/pages.js';
import { main } from './process.js';
import { setUpPackage } from './set-up.js';

main(() => {
  setUpPackage();
  const pages = pageNames().map(readPage);
  const problems = [...pages.flatMap(linkProblems), ...exampleProblems(pages)];
  if (problems.length > 0) throw new Error(problems.join('\n'));
});
