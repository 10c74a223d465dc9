const [WIDTH, HEIGHT] = [760, 400];
const PLOT = { left: 70, right: 590, top: 56, bottom: 340 };
const TICKS = {
  1: '1 ms',
  10: '10 ms',
  100: '100 ms',
  1000: '1 s',
  10_000: '10 s',
  60_000: '60 s',
};
const COLOURS = ['#c2410c', '#1d4ed8', '#047857', '#6b7280'];
const LINE_HEIGHT = 16;

const text = (x, y, content, attributes = '') =>
  `<text x="${x}" y="${y.toFixed(1)}" ${attributes}>${content}</text>`;

/** Lateness against key count, on log scales. What never arrived is drawn hollow, at the ceiling. */
export function drawChart(sizes, series, ceilingMs) {
  const x = (index) =>
    PLOT.left + 20 + (index * (PLOT.right - PLOT.left - 40)) / (sizes.length - 1);
  const y = (ms) => {
    const share = Math.log(Math.min(Math.max(ms, 1), ceilingMs)) / Math.log(ceilingMs);
    return PLOT.bottom - share * (PLOT.bottom - PLOT.top);
  };
  const grid = Object.entries(TICKS).flatMap(([ms, label]) => [
    `<path d="M${PLOT.left} ${y(ms).toFixed(1)}H${PLOT.right}" stroke="#e5e7eb"/>`,
    text(PLOT.left - 8, y(ms) + 4, label, 'text-anchor="end"'),
  ]);
  const centred = 'text-anchor="middle"';
  const axis = sizes.map((size, i) =>
    text(x(i), PLOT.bottom + 22, size.toLocaleString('en'), centred),
  );

  let lastLabelY = -Infinity;
  const highestFirst = Object.entries(series).toSorted(([, a], [, b]) => b.at(-1) - a.at(-1));
  const lines = highestFirst.flatMap(([name, values]) => {
    const colour = COLOURS[Object.keys(series).indexOf(name)];
    const points = values.map((ms, i) => `${x(i)},${y(ms).toFixed(1)}`).join(' ');
    const dots = values.map((ms, i) => {
      const fill = ms < ceilingMs ? colour : '#fff';
      return `<circle cx="${x(i)}" cy="${y(ms).toFixed(1)}" r="4" fill="${fill}" stroke="${colour}" stroke-width="2"/>`;
    });
    lastLabelY = Math.max(y(values.at(-1)) + 4, lastLabelY + LINE_HEIGHT);
    const label = text(PLOT.right + 6, lastLabelY, name, `fill="${colour}" font-weight="bold"`);
    return [
      `<polyline points="${points}" fill="none" stroke="${colour}" stroke-width="2"/>`,
      ...dots,
      label,
    ];
  });

  const caption = 'Other keys with a TTL. Hollow: more than 1% had not arrived after 60 s';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${HEIGHT}" font-family="sans-serif" font-size="13" fill="#374151">`,
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    text(PLOT.left, 28, 'p99 lateness of 1,000 expiries', 'font-size="16" font-weight="bold"'),
    ...grid,
    ...axis,
    text((PLOT.left + PLOT.right) / 2, PLOT.bottom + 46, caption, centred),
    ...lines,
    '</svg>\n',
  ].join('\n');
}
