const [WIDTH, LEFT, RIGHT, TOP] = [760, 262, 700, 72];
const [BAR, LINE, GAP] = [13, 18, 14];
const [FASTER, SLOWER] = ['#1d4ed8', '#c2410c'];

const text = (x, y, content, attributes = '') =>
  `<text x="${x.toFixed(1)}" y="${y}" ${attributes}>${content}</text>`;

/**
 * One bar for each ratio, from 1 on a log scale, so that twice and half as fast are equally long.
 * @param {Array<{ title: string, cells: Array<{ title: string, ratio: number }> }>} rows
 */
export function drawGrid(rows) {
  const powers = rows.flatMap(({ cells }) => cells.map(({ ratio }) => Math.log2(ratio)));
  // The lowest bar's label stands to its left, and needs room there.
  const [least, most] = [
    Math.floor(Math.min(0, ...powers) - 0.4),
    Math.ceil(Math.max(1, ...powers)),
  ];
  const x = (power) => LEFT + ((power - least) * (RIGHT - LEFT)) / (most - least);

  let y = TOP;
  const bars = rows.flatMap(({ title, cells }) => {
    const heading = text(16, y + 11, title, 'font-weight="bold"');
    const lines = cells.map((cell, index) => drawBar(cell, x, y + index * LINE));
    y += cells.length * LINE + GAP;
    return [heading, ...lines.flat()];
  });
  const ticks = Array.from({ length: most - least + 1 }, (_, n) => least + n).flatMap((power) => [
    `<path d="M${x(power).toFixed(1)} ${TOP - 6}V${y - GAP}" stroke="${power ? '#e5e7eb' : '#374151'}"/>`,
    text(x(power), TOP - 12, power ? `${2 ** power}×` : 'BullMQ', 'text-anchor="middle"'),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y}" font-family="sans-serif" font-size="13" fill="#374151">`,
    `<rect width="${WIDTH}" height="${y}" fill="#fff"/>`,
    text(
      16,
      28,
      "A durable group's rate, as a multiple of BullMQ's",
      'font-size="16" font-weight="bold"',
    ),
    ...ticks,
    ...bars,
    '</svg>\n',
  ].join('\n');
}

function drawBar({ title, ratio }, x, y) {
  const [from, to] = [x(0), x(Math.log2(ratio))].toSorted((a, b) => a - b);
  const label = `${ratio.toFixed(2)}×`;
  return [
    text(LEFT - 10, y + 11, title, 'text-anchor="end"'),
    `<rect x="${from.toFixed(1)}" y="${y}" width="${(to - from).toFixed(1)}" height="${BAR}" fill="${ratio < 1 ? SLOWER : FASTER}"/>`,
    ratio < 1 ? text(from - 5, y + 11, label, 'text-anchor="end"') : text(to + 5, y + 11, label),
  ];
}
